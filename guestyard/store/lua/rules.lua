return {rules = meta.rules, deployment = meta.deployment}
