package notify

import (
	"errors"
	"net"
	"net/mail"
	"net/textproto"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

// mailServer takes one connection, and sends what it was told. It knows no recipient called nobody.
func mailServer(t *testing.T) (*SMTP, <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	told := make(chan string, 16)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		text := textproto.NewConn(conn)
		for reply := "220 hello"; text.PrintfLine("%s", reply) == nil; {
			line, err := text.ReadLine()
			switch reply = "250 fine"; {
			case err != nil:
				return
			case strings.Contains(line, "nobody@"):
				reply = "550 no such user"
			case strings.HasPrefix(line, "RCPT"):
				told <- line
			case line == "DATA" && text.PrintfLine("354 go on") == nil:
				data, _ := text.ReadDotBytes() // the test finds it short
				told <- string(data)
			}
		}
	}()
	return &SMTP{Address: listener.Addr().String(), From: "Cluster <cluster@lab.example>", Domains: []string{"lab.example"}}, told
}

func TestMailGoesToTheOwnerAndKeepsTheirTextOutOfItsHeaders(t *testing.T) {
	channel, told := mailServer(t)
	n := &model.Notification{Event: model.NotifyFailure, Result: model.JobFailed, Owner: "ada", JobID: "x\r\nBcc: eve@evil.example", Reason: ".\nQUIT"}
	if err := channel.send(t.Context(), n); err != nil {
		t.Fatal(err)
	}
	if got := <-told; got != "RCPT TO:<ada@lab.example>" {
		t.Errorf("the mail went to %q", got)
	}
	text := <-told
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil || message.Header.Get("Bcc") != "" || !strings.Contains(message.Header.Get("Subject"), "failed") || !strings.Contains(text, "Namespace:") {
		t.Errorf("the mail (%v) is:\n%s", err, text)
	}
}

func TestMailToAnUnknownUserIsGivenUp(t *testing.T) {
	channel, _ := mailServer(t)
	if err := channel.send(t.Context(), &model.Notification{Owner: "nobody"}); !errors.Is(err, errRejected) {
		t.Errorf("got %v, want a rejection", err)
	}
}

// distantConn is a connection on loopback that claims to lead to another machine.
type distantConn struct{ net.Conn }

func (distantConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP("192.0.2.1")} }

func TestMailLeavesTheMachineInClearOnlyIfAllowed(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		channel, _ := mailServer(t)
		channel.AllowPlaintext = allowed
		conn, err := net.Dial("tcp", channel.Address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_, err = channel.greet(distantConn{conn})
		if allowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "does not offer STARTTLS") {
			t.Errorf("with allow_plaintext = %v: %v", allowed, err)
		}
	}
}

func TestAJobCannotSendElsewhere(t *testing.T) {
	channels := Channels{{Name: "mail", SMTP: &SMTP{Domains: []string{"lab.example"}}}, {Name: "hook", Webhook: &Webhook{}}}
	for block, want := range map[*model.Notify]string{
		{To: "Bob@LAB.example"}:                 "",
		{To: "eve@evil.example"}:                "mails only to lab.example",
		{To: "eve%evil.example@lab.example"}:    "not a plain address",
		{To: "a@lab.example, eve@evil.example"}: "not a plain address",
		{Channel: "https://evil.example"}:       "choose among mail, hook",
		{Channel: "hook", To: "a@lab.example"}:  "takes no mail address",
	} {
		err := channels.Check(&model.Job{Owner: "ada", Notify: []*model.Notify{block}})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", block, err, want)
		}
	}
}
