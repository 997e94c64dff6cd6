package acl

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// loginPatience is how long the servers let a login take.
const loginPatience = 10 * time.Minute

const callbackPath = "/oidc/callback"

var login = cli.Command{
	Name:    "login",
	Summary: "Sign in through an identity provider",
	Help: `The token is saved for the agent's address, in a file that only you can read, and later commands send it.
If the browser is on another machine, or the method allows no redirect to localhost, paste back the address that you end up at.`,
	Example: "nomad login\nnomad login -no-browser\nnomad login -method ci -login-token \"$JWT\" -t '{{.SecretID}}'",
	Setup: func(f *cli.Flags) cli.Run {
		name := f.String("method", "", "The auth `method`, if not the default one.")
		callback := f.String("oidc-callback-addr", "", "The `host:port` that the browser comes back to, by default localhost:4649 if the method allows that.")
		noBrowser := f.Bool("no-browser", false, "Open no browser, and only print the address.")
		jwt := f.String("login-token", "", "The `jwt` for a JWT method, or - to read it from standard input.")
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			c.API = c.API.WithToken("")
			method, err := chooseMethod(ctx, c, *name)
			if err != nil {
				return err
			}
			var token *model.ACLToken
			switch {
			case method.Type == model.AuthJWT && *jwt != "":
				token, err = logInWithJWT(ctx, c, method.Name, *jwt)
			case method.Type == model.AuthOIDC && *jwt == "":
				token, err = logInWithOIDC(ctx, c, method.Name, *callback, !*noBrowser)
			default:
				return fmt.Errorf("auth method %q is of type %s; -login-token goes with JWT methods, and only with those", method.Name, method.Type)
			}
			if err != nil {
				return err
			}
			path, err := c.SaveLogin(token)
			if err != nil { // a CI job may have no home, and wants only the secret
				c.Warn("the token was not saved: " + err.Error())
			}
			if err != nil || c.Formatted() {
				return showToken(c)(token, nil)
			}
			c.Fields("User", cli.Optional(token.User), "Account", cli.Optional(token.Account), "Accessor ID", token.AccessorID,
				"Expiry Time", token.ExpirationTime, "Saved In", path)
			return nil
		}
	},
}

var logout = cli.Command{
	Name:    "logout",
	Summary: "Revoke and forget the token that login saved",
	Example: "nomad logout",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			token, _ := c.SavedLogin() // a damaged file has been warned of, and goes too
			if token != nil {
				if err := c.API.WithToken(token.SecretID).LogOut(ctx); err != nil && !errors.Is(err, api.ErrPermission) {
					return err
				}
			}
			return c.Done(c.ForgetLogin(), "Logged out of %s", c.API.Address())
		}
	},
}

// chooseMethod returns the method of that name, or else the default one, or else the only one.
func chooseMethod(ctx context.Context, c *cli.Call, name string) (*model.AuthMethod, error) {
	methods, err := c.API.AuthMethods().Get(ctx)
	if err != nil {
		return nil, err
	}
	methods = slices.DeleteFunc(methods, func(m *model.AuthMethod) bool { return m.Type == model.AuthUnix })
	var names []string
	for _, method := range methods {
		if method.Name == name || name == "" && (method.Default || len(methods) == 1) {
			return method, nil
		}
		names = append(names, method.Name)
	}
	if len(names) == 0 {
		return nil, errors.New(`this cluster has no OIDC or JWT auth method; an administrator adds one with "nomad acl auth-method create"`)
	}
	return nil, fmt.Errorf("give -method one of %s", strings.Join(names, ", "))
}

func logInWithJWT(ctx context.Context, c *cli.Call, method, jwt string) (*model.ACLToken, error) {
	if jwt == "-" {
		text, err := c.ReadText("-")
		if err != nil {
			return nil, err
		}
		jwt = string(text)
	}
	return c.API.LogIn(ctx, method, jwt)
}

func logInWithOIDC(ctx context.Context, c *cli.Call, method, callback string, openBrowser bool) (*model.ACLToken, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginPatience, fmt.Errorf("nobody signed in within %v", loginPatience))
	defer cancel()
	begun := model.OIDCAuthURLRequest{AuthMethodName: method, ClientNonce: rand.Text()}
	if callback != "" {
		begun.RedirectURI = "http://" + callback + callbackPath
	}
	address, err := c.API.BeginLogin(ctx, begun)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" { // it is about to be opened
		return nil, fmt.Errorf("the agent sent %q, which is no web address", address)
	}
	back := &wayBack{state: parsed.Query().Get("state"), answers: make(chan url.Values, 1)}

	begun.RedirectURI = parsed.Query().Get("redirect_uri")
	var listeners []net.Listener
	next := "Then paste the address of the page that you end on here."
	if host, comesHere := strings.CutSuffix(strings.TrimPrefix(begun.RedirectURI, "http://"), callbackPath); comesHere {
		next = "If the browser ends on a page that it cannot load, paste that page's address here."
		// On a shared machine another user may have the port. Pasting works all the same.
		if listeners, err = listenForBrowser(ctx, host); err != nil {
			c.Warn(fmt.Sprintf("%v. Use a browser on another machine: on this one, whoever listens there could take your login", err))
			openBrowser = false
		}
	}
	server := &http.Server{Handler: back, ReadHeaderTimeout: 10 * time.Second}
	defer func() { _ = server.Shutdown(ctx) }()
	for _, listener := range listeners {
		go func() { _ = server.Serve(listener) }() // it ends with the shutdown
	}
	c.Notef("Sign in at this address:\n\n    %s\n\n%s", address, next)
	if openBrowser {
		// Whoever saw the address could finish this login as themselves, and so get the jobs that follow.
		_ = cli.OpenPrivately(address) // without a browser, the address above serves
	}
	go back.readPasted(c) // a read of the terminal cannot be called off, and ends with the program

	select {
	case answer := <-back.answers:
		if answer.Has("error") {
			return nil, fmt.Errorf("the identity provider refused: %s %s", answer.Get("error"), answer.Get("error_description"))
		}
		return c.API.CompleteLogin(ctx, model.OIDCCompleteAuthRequest{
			OIDCAuthURLRequest: begun, State: back.state, Code: answer.Get("code"), Iss: answer.Get("iss"),
		})
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// wayBack takes the provider's answer, from the browser or from the terminal.
type wayBack struct {
	state   string
	answers chan url.Values
}

// take reports whether an answer is to this login.
func (b *wayBack) take(answer url.Values) bool {
	if answer.Get("state") != b.state {
		return false
	}
	select {
	case b.answers <- answer:
	default: // the page was loaded twice
	}
	return true
}

func (b *wayBack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != callbackPath || !b.take(r.URL.Query()) {
		http.Error(w, "This is not the login that is waiting here. Paste this page's address into your own terminal.", http.StatusBadRequest)
		return
	}
	fmt.Fprintln(w, "You can close this page, and go back to the terminal.")
}

func (b *wayBack) readPasted(c *cli.Call) {
	for lines := bufio.NewScanner(c.Stdin); lines.Scan(); {
		text := strings.TrimSpace(lines.Text())
		if pasted, err := url.Parse(text); err == nil && b.take(pasted.Query()) {
			return
		} else if text != "" {
			c.Notef("That is not where this login ends. The address has code=... in it.")
		}
	}
}
