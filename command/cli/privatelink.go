package cli

import (
	"errors"
	"fmt"
	"html"
	"net/url"
	"os"
	"path/filepath"
)

// OpenPrivately opens an address that is a secret in the user's web browser.
func OpenPrivately(address string) error {
	link, err := privateLink(address)
	if err != nil {
		return err
	}
	return Browser(link).Start()
}

// privateLink returns the address of a page that only this account can read, and that leads on to a
// secret address. A browser's command line will not do for one, since every account can see that.
func privateLink(address string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "nomad")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	page, err := os.CreateTemp(folder, "sign-in-") // with mode 0600, whatever the last one has
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(page, "<!doctype html>\n<meta http-equiv=\"refresh\" content=\"0;url=%s\">\n", html.EscapeString(address))
	path := filepath.Join(folder, "sign-in.html")
	if err = errors.Join(err, page.Close()); err == nil {
		err = os.Rename(page.Name(), path)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(page.Name()))
	}
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String(), nil
}
