//go:build linux && system

package browser

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// stage is one cluster and one browser, which the scenes below use in turn.
type stage struct {
	*tab
	cluster *harness.Cluster
	// a serves the pages, and is the leader to begin with.
	a          *harness.Agent
	clientPage string
	token      *model.ACLToken
}

func TestWhatOnlyABrowserShows(t *testing.T) {
	t.Parallel()
	config := harness.Config{HCL: "acl { enabled = true }"}
	s := &stage{cluster: harness.StartCluster(t, 3, 1, config)}
	s.a = s.cluster.Leader()
	root := harness.Must(s.a.API.BootstrapACL(t.Context(), ""))(t).SecretID
	s.a.UseToken(root)
	s.cluster.Clients[0].UseToken(root)
	s.clientPage = "clients/" + s.cluster.Clients[0].NodeID()
	s.a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", queues))
	s.tab = openBrowser(t, s.a.URL+"/ui/")
	s.open("jobs")
	s.signIn()
	s.see("h1", "Jobs")

	for _, scene := range []func(*stage){
		doubleClicksAreOneAction, dialogsAreModal, backLeadsToTheEditor, toastsGoWithTheirCause, progressBarsDrawOverThemselves,
		aSignInKeepsWhatWasTyped, longAndEqualNamesAreReadable, outagesShowOnAPhone,
	} {
		scene(s)
	}
}

// signIn fills in the form that is showing, with a new token.
func (s *stage) signIn() {
	s.t.Helper()
	s.token = harness.Must(s.a.API.ApplyToken(s.t.Context(), &model.ACLToken{Type: model.ManagementToken}))(s.t)
	s.fill("[name=token]", s.token.SecretID)
	s.click("#sign-in button")
}

// visit opens a page, and waits until it is under the session's key.
func (s *stage) visit(path string) {
	s.t.Helper()
	s.open(path)
	s.until(`document.documentElement.dataset.session == "open" && !location.pathname.endsWith("/sign-in")`)
}

// countPosts has the page count, in window.posts, the forms that it sends from now on.
func (s *stage) countPosts() {
	s.until(`(send => (window.posts = 0, window.fetch = (url, how) => (posts += how?.method == "POST", send(url, how))))(window.fetch)`)
}

// doubleClick holds the second click back until the first has had its effect, which is when it can do harm.
func (s *stage) doubleClick(selector string, effect func()) {
	s.t.Helper()
	at := s.aimAt(selector)
	s.do(chromedp.MouseClickXY(at[0], at[1]))
	effect()
	s.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

func doubleClicksAreOneAction(s *stage) {
	s.visit("queues/team")
	s.countPosts()
	s.doubleClick("#hold button", func() { s.see("#resume", "Resume") })
	s.until(`posts == 1`)
	s.click("#resume button")
	s.see("h1", "active")

	s.visit(s.clientPage)
	s.countPosts()
	s.doubleClick("#ineligible button", func() { s.see("#eligible", "Take work again") })
	s.until(`posts == 1`)
	s.click("#eligible button")
	s.see("h1", "ready")
	s.doubleClick("#drain", func() { s.until(`document.querySelector("#drain-form:popover-open")`) })
	s.until(`posts == 2 && document.querySelector("#drain-form:popover-open")`)
}

func dialogsAreModal(s *stage) {
	s.visit(s.clientPage)
	s.countPosts()
	behind := s.aimAt("#ineligible button")
	s.click("#drain")
	s.until(`!document.body.hasAttribute("data-settling")`)
	for range 7 {
		s.do(chromedp.KeyEvent("\t"))
		s.until(`document.activeElement.closest("#drain-form")`)
	}
	s.do(chromedp.MouseClickXY(behind[0], behind[1]))
	s.until(`!document.querySelector(":popover-open") && posts == 0`)

	s.click("#drain")
	s.fill("[name=deadline]", "1d")
	s.expectStatus(http.StatusBadRequest)
	s.click("#drain-form .danger")
	s.see("#drain-form:popover-open [name=deadline] + .refusal", `not "1d"`)
	s.fill("[name=deadline]", "45m")
	s.miss(".refusal")
	s.click("[name=force]")
	s.click("#drain-form .danger")
	s.see(".facts", "complete")
	s.click("#eligible button")
	s.see("h1", "ready")
	s.visit(s.clientPage)
	s.click("#drain")
	s.until(`document.querySelector("[name=deadline]").value == "45m" && !document.querySelector("[name=force]").checked`)
}

func backLeadsToTheEditor(s *stage) {
	text := s.a.JobText(harness.Job{ID: "web"})
	s.visit("jobs/run")
	s.fill("[name=source]", text)
	s.click("#make-plan")
	s.see("#plan", "1 to start")
	s.doubleClick("#run-plan", func() {})
	s.see("#allocations .badge", "running")
	s.until(`(history.back(), true)`)
	s.see("h1", "Run a job")
	s.until(`document.querySelector("[name=source]").value == %s`, text)
	if version := harness.Get(s.t, s.a.API.Job("web")).Version; version != 0 {
		s.t.Errorf("one Run led to version %d", version)
	}
}

func toastsGoWithTheirCause(s *stage) {
	s.a.Submit(harness.Job{ID: "bounded", Group: "update { max_parallel = 0 }\nscaling { max = 2 }"})
	s.visit("jobs/bounded")
	s.fill("[name=count]", "3")
	s.expectStatus(http.StatusBadRequest)
	s.click(".scale button")
	s.see("#toast:popover-open", "must be from 1 to 2")
	s.fill("[name=count]", "2")
	s.until(`!document.querySelector("#toast:popover-open")`)
}

func progressBarsDrawOverThemselves(s *stage) {
	client := s.cluster.Clients[0]
	s.a.CLI("job", "run", "-detach", client.JobFile(harness.Job{
		ID: "bar", Script: `printf 'start\r\n10%%\r20%%\r'; until [ -e $OUT/more ]; do sleep 0.1; done; printf '100%%\r\ndone\n'; exec sleep 600`,
	}))
	s.visit("allocations/" + s.a.AwaitAllocs("bar", model.ClientRunning, 1)[0].ID + "/logs")
	s.until(`document.querySelector("#log")?.textContent.trim() == %s`, "start\n20%")
	harness.Must(0, os.WriteFile(client.Out("more"), nil, 0o644))(s.t)
	s.until(`document.querySelector("#log").textContent == %s`, "start\n100%\ndone\n")
}

func aSignInKeepsWhatWasTyped(s *stage) {
	revoke := func() { harness.Must(0, s.a.API.DeleteToken(s.t.Context(), s.token.AccessorID))(s.t) }
	text := s.a.JobText(harness.Job{ID: "pasted"})
	s.visit("jobs/run")
	s.fill("[name=source]", text)
	revoke()
	s.expectStatus(http.StatusForbidden)
	s.click("#make-plan")
	s.see("#ended", "Your session has ended")
	s.see("#ended", "What you typed is kept")
	s.signIn()
	s.until(`document.querySelector("[name=source]")?.value == %s`, text)

	// A live page finds out by itself, with a dialog open.
	s.visit(s.clientPage)
	s.click("#drain")
	s.fill("[name=deadline]", "17m")
	revoke()
	s.see("#ended", "Your session has ended")
	s.signIn()
	s.until(`document.querySelector("#drain-form:popover-open [name=deadline]")?.value == "17m"`)
}

func longAndEqualNamesAreReadable(s *stage) {
	long := strings.Repeat("resnet152_imagenet_lr0001_", 4)
	s.a.CLI("namespace", "apply", "vision")
	s.a.Submit(harness.Job{ID: long, Job: fmt.Sprintf("queue = \"team\"\nname = %q", long+"name"), MemoryMB: 32})
	s.a.Submit(harness.Job{ID: long + "waits", Job: `queue = "team"`})
	s.a.Submit(harness.Job{ID: "web", Job: `namespace = "vision"`})
	s.a.AwaitAllocs(long, model.ClientRunning, 1)
	for _, width := range []int64{1280, 360} {
		s.do(chromedp.EmulateViewport(width, 800))
		for _, page := range []string{"", "jobs", "jobs/" + long, "allocations", "queues/team", s.clientPage} {
			s.visit(page)
			s.see("main", long)
			s.until(`[document.documentElement, ...document.querySelectorAll(".scroll")].every((box) => box.scrollWidth <= box.clientWidth)`)
		}
	}
	for _, page := range []string{"jobs?q=web", "allocations?q=web"} {
		s.visit(page)
		s.see("tbody", "vision")
		s.see("tbody", "default")
	}
}

func outagesShowOnAPhone(s *stage) {
	inView := func(text string) {
		s.t.Helper()
		s.see("#outage", text)
		s.until(`(box => scrollY > 0 && box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)(document.querySelector("#outage").getBoundingClientRect())`)
	}
	recovered := func() {
		s.t.Helper()
		s.until(`document.querySelector("#outage").hidden && document.querySelector("#pulse").innerText == "Live"`)
	}
	s.expectFailedRequests()
	s.do(chromedp.EmulateViewport(360, 640))
	s.visit(s.clientPage)
	s.until(`(scrollTo(0, document.body.scrollHeight), true)`)
	others := slices.DeleteFunc(slices.Clone(s.cluster.Servers), func(a *harness.Agent) bool { return a == s.a })

	others[0].Signal(syscall.SIGSTOP)
	inView("1 server not answering " + others[0].Name)
	others[0].Signal(syscall.SIGCONT)
	recovered()
	s.a.Signal(syscall.SIGSTOP)
	inView("The agent that serves this page is silent")
	s.a.Signal(syscall.SIGCONT)
	recovered()
	for _, other := range others {
		other.Stop(syscall.SIGKILL)
	}
	inView("No leader")
	s.see("#pulse", "No leader")
}
