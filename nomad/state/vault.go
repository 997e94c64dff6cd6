package state

import "fmt"

// VaultAccessor is what is needed to revoke a task's Vault token. It cannot be used as the token.
type VaultAccessor struct {
	Accessor      string
	AllocID, Task string
	// Namespace is Vault's.
	Namespace string `cbor:",omitempty"`
	// Replaced is set once the task has a newer token.
	Replaced bool `cbor:",omitempty"`
}

// VaultAccessors holds the tokens that have been issued and not yet revoked.
var VaultAccessors = newTable("vault-accessors", func(v *VaultAccessor) string { return Key(Key(v.AllocID, v.Task), v.Accessor) })

func init() {
	register[AddVaultAccessor]("vault-accessor-add")
	register[DeleteVaultAccessors]("vault-accessors-delete")
}

// Spent reports whether the token is due to be revoked.
func (v *VaultAccessor) Spent(r Reader) bool {
	a := Allocs.Get(r, v.AllocID)
	return v.Replaced || a == nil || a.Ended()
}

// AddVaultAccessor records a task's new token.
type AddVaultAccessor struct{ Accessor *VaultAccessor }

func (c AddVaultAccessor) apply(tx *Txn) error {
	if c.Accessor.Spent(tx) {
		return fmt.Errorf("%w: allocation %s has ended", ErrInvalid, c.Accessor.AllocID)
	}
	for old := range VaultAccessors.Prefix(tx, Key(Key(c.Accessor.AllocID, c.Accessor.Task), "")) {
		replaced := edit(old)
		replaced.Replaced = true
		VaultAccessors.replace(tx, old, replaced)
	}
	VaultAccessors.replace(tx, VaultAccessors.Get(tx, VaultAccessors.KeyOf(c.Accessor)), c.Accessor)
	return nil
}

// DeleteVaultAccessors forgets tokens that have been revoked.
type DeleteVaultAccessors struct{ Keys []string }

func (c DeleteVaultAccessors) apply(tx *Txn) error {
	for _, key := range c.Keys {
		if v := VaultAccessors.Get(tx, key); v != nil {
			VaultAccessors.delete(tx, v)
		}
	}
	return nil
}
