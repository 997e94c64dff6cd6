package login

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/mitchellh/pointerstructure"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// User is somebody that an auth method vouches for. Selectors see it as value.NAME and list.NAME.
type User struct {
	Name   string              `bexpr:"-"`
	Values map[string]string   `bexpr:"value"`
	Lists  map[string][]string `bexpr:"list"`
}

// Groups returns the list that the method calls "groups".
func (u *User) Groups() []string { return u.Lists["groups"] }

// UnixUser returns a caller on a socket as the binding rules of a unix method see them.
func UnixUser(caller *model.SocketUser) *User {
	return &User{
		Name:   caller.Name,
		Values: map[string]string{"user": caller.Name, "uid": strconv.FormatUint(uint64(caller.UID), 10)},
		Lists:  map[string][]string{"groups": caller.Groups},
	}
}

// blank returns a user who has every value and list that a method gives, each of them empty.
func blank(method *model.AuthMethod) *User {
	if method.Type == model.AuthUnix {
		return UnixUser(new(model.SocketUser))
	}
	user := &User{Values: map[string]string{}, Lists: map[string][]string{}}
	for _, name := range method.Config.ClaimMappings {
		user.Values[name] = ""
	}
	for _, name := range method.Config.ListClaimMappings {
		user.Lists[name] = nil
	}
	return user
}

type claims map[string]any

// parseClaims keeps numbers as they were written, since a large ID would be rounded as a float.
func parseClaims(payload []byte) (all claims, err error) {
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	err = decoder.Decode(&all)
	return all, err
}

// get returns a claim by its name or, if that starts with a slash, by a JSON pointer. It is nil if absent.
func (c claims) get(name string) any {
	if !strings.HasPrefix(name, "/") {
		return c[name]
	}
	value, _ := pointerstructure.Get(map[string]any(c), name)
	return value
}

func claimText(name string, value any) (string, error) {
	switch value.(type) {
	case nil:
		return "", nil
	case string, json.Number, bool:
		return fmt.Sprint(value), nil
	}
	return "", fmt.Errorf("%w: the claim %q holds a list or an object where the method expects text", ErrRefused, name)
}

// user maps a token's claims as the method says.
func (c claims) user(method *model.AuthMethod) (_ *User, err error) {
	user := blank(method)
	for claim, name := range method.Config.ClaimMappings {
		if user.Values[name], err = c.text(claim); err != nil {
			return nil, err
		}
	}
	for claim, name := range method.Config.ListClaimMappings {
		items, isList := c.get(claim).([]any)
		if one := c.get(claim); !isList && one != nil {
			items = []any{one} // as some providers write a list of one
		}
		for _, item := range items {
			text, err := claimText(claim, item)
			if err != nil {
				return nil, err
			}
			user.Lists[name] = append(user.Lists[name], text)
		}
	}
	user.Name, err = c.userName(method)
	return user, err
}

// text returns a claim. An address that its holder only typed in counts as none.
func (c claims) text(claim string) (string, error) {
	verified, marked := c["email_verified"]
	if strings.TrimPrefix(claim, "/") == "email" && marked && !strings.EqualFold(fmt.Sprint(verified), "true") {
		return "", nil
	}
	return claimText(claim, c.get(claim))
}

func (c claims) userName(method *model.AuthMethod) (string, error) {
	claim := cmp.Or(method.Config.UserClaim, "sub")
	name, err := c.text(claim)
	switch {
	case err != nil:
		return "", err
	case name == "" && method.Config.UserClaim == "":
		return "", nil // a machine's token may name nobody, and then owns nothing
	case name == "":
		return "", fmt.Errorf("%w: the claim %q, which names the user, is missing or not verified", ErrRefused, claim)
	case method.Config.UserClaim == "": // a subject is unique only at its own provider
		name = method.Name + ":" + strings.ReplaceAll(strings.ReplaceAll(name, "%", "%25"), " ", "%20")
	}
	if err := acl.CheckUserName(name); err != nil {
		return "", fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return name, nil
}
