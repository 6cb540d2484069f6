-- Gives the rules in force.
--
-- Arguments: none
-- Reads:     meta
-- Reply:     {rules, deployment}
-- Includes:  base

return {rules = meta.rules, deployment = meta.deployment}
