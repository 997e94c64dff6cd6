package nodeproto

// IssueVaultToken returns a new Vault token with the task's policies. The one that the task had before is revoked.
var IssueVaultToken = Route[TaskQuery, IdentityReply]{"/node/v1/vault-token"}
