"""Publishing to Gitea or Forgejo: a repository for each project, and a release for each job."""
