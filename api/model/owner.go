package model

// HostDriver runs a task on its node's own files, under a person's account.
const HostDriver = "host"

// RootUser is the name and the account of root on a server's own socket. Nobody else is given either.
const RootUser = "root"

// RunsAs says whose accounts a job's tasks run under. It is empty for a job whose tasks stand
// for nobody: they take their driver's default user, or one that the node allows them to name.
type RunsAs string

// The ways in which a job runs as a person.
const (
	// RunsAsOwner confines every task to the owner's account, with no new privileges.
	RunsAsOwner RunsAs = "owner"
	// RunsAsAppointed has host tasks whose accounts an administrator chose.
	RunsAsAppointed RunsAs = "appointed"
)

// Confined reports whether the job's tasks have the rights of its owner's account and no more.
func (j *Job) Confined() bool { return j.RunsAs == RunsAsOwner }

// Actor is who made a change.
type Actor struct {
	// Accessor is a token's accessor ID, or "unix:NAME" for a caller on an agent's socket.
	Accessor string `json:",omitempty" cbor:",omitempty"`
	User     string `json:",omitempty" cbor:",omitempty"`
}

// Identity says who a caller is and what they may do.
type Identity struct {
	Actor
	Account string   `json:",omitempty"`
	Groups  []string `json:",omitempty"`
	// ACLsEnabled is false if every caller may do everything that needs no account.
	ACLsEnabled   bool
	Administrator bool
	Grants        []Grant
}

// Grant is what a caller's policies allow under one label, in the words of a policy.
type Grant struct {
	// Block is the kind of rule, such as "namespace". Label is empty for those that take none.
	Block        string
	Label        string
	Capabilities []string
}

// SocketUser is a caller that the kernel identified on an agent's Unix socket.
type SocketUser struct {
	Name   string
	UID    uint32
	Groups []string
	// OnServer is set if the socket was a server's. Otherwise Node is filled in by the first server
	// that the request reaches, from the connection that it came over.
	OnServer bool     `json:",omitempty"`
	Node     *Voucher `json:",omitempty"`
}

// Voucher is what a server knows for itself of the node that vouches for a user.
type Voucher struct {
	// Proof is a hash of the ID and secret that the node's session was opened with.
	Proof string
	// CertificateNames are the DNS names in the node's verified certificate.
	CertificateNames []string `json:",omitempty"`
}
