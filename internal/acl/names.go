package acl

import (
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
)

// A user's name is shown in tables and logs, so it has no spaces or control characters. An account's
// is also looked up on nodes, where a number would be taken for a user ID.
//
// Lengths are checked apart, and the Unicode classes compiled on first use. Otherwise they would slow every start of the CLI.
var (
	validUser    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN\pP\pS]*$`) })
	validAccount = regexp.MustCompile(`^[\w.@\\$][\w.@\\$-]*$`)
	number       = regexp.MustCompile(`^[0-9]+$`)
)

// CheckUserName refuses a name that no user can have.
func CheckUserName(name string) error {
	switch {
	case name == model.RootUser:
		return fmt.Errorf("the user name %q is kept for root on a server's socket", name)
	case utf8.RuneCountInString(name) > 255 || !validUser().MatchString(name):
		return fmt.Errorf("the user name %.300q must be 1 to 255 characters without spaces, and start with a letter or digit", name)
	}
	return nil
}

// CheckAccountName refuses a Unix account that no user can be given.
func CheckAccountName(name string) error {
	if name == model.RootUser || len(name) > 128 || !validAccount.MatchString(name) || number.MatchString(name) {
		return fmt.Errorf("%.200q is not the name of an ordinary Unix account", name)
	}
	return nil
}
