package nodeproto

// IssueConnectToken returns the Consul token of a proxy or native task. It is the same at each call.
var IssueConnectToken = Route[TaskQuery, IdentityReply]{"/node/v1/connect-token"}
