package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// findAgent settles what is called if the user has given no address: without a token the machine's
// socket, if that is there, and otherwise the default address, if it is not another person's.
func findAgent(config *api.Config) {
	if config.Address == "" && config.Token == "" {
		if info, err := os.Stat(api.DefaultSocket); err == nil && info.Mode().Type() == fs.ModeSocket {
			config.Address = api.SocketScheme + api.DefaultSocket
		}
	}
	if config.Address == "" {
		config.CheckConn = checkListener
	}
}

// connect makes [Call.API]. Unless it is given a token, it sends the one that "nomad login" saved for the agent.
func (c *Call) connect() (err error) {
	config := &c.flags.config
	findAgent(config)
	if c.API, err = api.New(*config); err != nil || config.Token != "" {
		return err
	}
	saved, err := c.SavedLogin()
	if saved != nil && !saved.Expired(time.Now()) {
		config.Token, c.usesLogin = saved.SecretID, true
		c.API = c.API.WithToken(saved.SecretID)
	}
	if err != nil {
		c.Warn(err.Error())
	}
	return nil
}

// loginFile has the token for one address, so that it is never sent to another.
func (c *Call) loginFile() (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "nomad", "tokens", url.QueryEscape(c.API.Address())), err
}

// SavedLogin returns the token that [Call.SaveLogin] kept for the agent, or nil.
func (c *Call) SavedLogin() (*model.ACLToken, error) {
	path, err := c.loginFile()
	if err != nil {
		return nil, nil // without a home there is none
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // as under su, which keeps HOME
		return nil, nil
	}
	token := new(model.ACLToken)
	if err == nil {
		err = json.Unmarshal(data, token)
	}
	if err != nil {
		return nil, fmt.Errorf("the saved login in %s cannot be read: %w", path, err)
	}
	return token, nil
}

// SaveLogin keeps a token where only this user can read it, and returns the file's path.
func (c *Call) SaveLogin(token *model.ACLToken) (string, error) {
	path, err := c.loginFile()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-") // its mode is 0600
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(token), file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}

// ForgetLogin removes what [Call.SaveLogin] kept.
func (c *Call) ForgetLogin() error {
	path, err := c.loginFile()
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
