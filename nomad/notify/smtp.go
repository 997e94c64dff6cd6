package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// SMTP mails each message to its job's owner. It needs STARTTLS, unless the mail server is on this machine.
type SMTP struct {
	Address string `hcl:"address,optional"`
	From    string `hcl:"from,optional"`
	// Domains are the only ones that get mail. The first completes a user's name that is no address.
	Domains  []string `hcl:"domains,optional"`
	Username string   `hcl:"username,optional"`
	Password string   `hcl:"password,optional" model:"secret"`
	// AllowPlaintext sends mail, though never the password, to a server that does not offer STARTTLS.
	AllowPlaintext bool `hcl:"allow_plaintext,optional"`
}

// recipient returns the address for a user's name, or for the address that their job gives.
func (s *SMTP) recipient(name string) (*mail.Address, error) {
	if name == "" {
		return nil, errors.New("mails a job's owner, and you are not known as a user; give an address in the notify block's to")
	}
	if !strings.Contains(name, "@") {
		name += "@" + s.Domains[0]
	}
	address, err := mail.ParseAddress(name)
	// Some relays take a "%" or "!" before the "@" as the way to another domain.
	if err != nil || address.Address != name || strings.ContainsAny(name, `%!"`) {
		return nil, fmt.Errorf("cannot mail %.128q, which is not a plain address", name)
	}
	_, domain, _ := strings.Cut(name, "@")
	if !slices.ContainsFunc(s.Domains, func(allowed string) bool { return strings.EqualFold(allowed, domain) }) {
		return nil, fmt.Errorf("mails only to %s, not to %.128q", strings.Join(s.Domains, ", "), name)
	}
	return address, nil
}

func (s *SMTP) send(ctx context.Context, n *model.Notification) error {
	to, err := s.recipient(cmp.Or(n.To, n.Owner))
	if err != nil {
		return fmt.Errorf("%w: the channel %w", errRejected, err)
	}
	from, err := mail.ParseAddress(s.From)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client, err := s.greet(conn)
	if err != nil {
		return err
	}
	if err := client.Mail(from.Address); err != nil {
		return err
	}
	if err := client.Rcpt(to.Address); err != nil {
		return rejectedIfPermanent(err)
	}
	data, err := client.Data()
	if err != nil {
		return err
	}
	if err := cmp.Or(writeMail(data, from, to, n), data.Close()); err != nil {
		return rejectedIfPermanent(err)
	}
	_ = client.Quit() // the mail has been taken
	return nil
}

func (s *SMTP) greet(conn net.Conn) (*smtp.Client, error) {
	host, _, _ := net.SplitHostPort(s.Address) // Validate has read it
	client, err := smtp.NewClient(conn, host)
	if err != nil {
		return nil, err
	}
	if offered, _ := client.Extension("STARTTLS"); offered {
		if err := client.StartTLS(&tls.Config{ServerName: host}); err != nil {
			return nil, err
		}
	} else if !s.AllowPlaintext && !isLoopback(conn.RemoteAddr()) {
		// Anybody on the way can remove the offer, so its absence is no reason to do without.
		return nil, fmt.Errorf("%s does not offer STARTTLS; turn that on there, or set allow_plaintext in the channel's smtp block", s.Address)
	}
	if s.Username == "" {
		return client, nil
	}
	return client, client.Auth(smtp.PlainAuth("", s.Username, s.Password, host)) // which needs TLS, but on loopback
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

func rejectedIfPermanent(err error) error {
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code >= 500 {
		return fmt.Errorf("%w: %w", errRejected, err)
	}
	return err
}

// writeMail encodes all that a user chose, so that it stays text.
func writeMail(w io.Writer, from, to *mail.Address, n *model.Notification) error {
	_, err := fmt.Fprintf(w, "From: %s\nTo: %s\nSubject: %s\nDate: %s\nMessage-ID: <%s@caravan>\nAuto-Submitted: auto-generated\n"+
		"MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n",
		from, to, mime.QEncoding.Encode("utf-8", summary(n)), n.Time.Format(time.RFC1123Z), n.ID)
	if err != nil {
		return err
	}
	body := quotedprintable.NewWriter(w)
	_, err = fmt.Fprintf(body, "%s.\n%s\n\nName: %s\nNamespace: %s\n", summary(n), n.Reason, n.JobName, n.Namespace)
	return cmp.Or(err, body.Close())
}
