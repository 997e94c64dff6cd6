//go:build linux && system

package clouds

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const awsRegion = "eu-west-1"

// awsSecrets has the keys that the mocks know, by ID. The one named "role" also needs its session's token.
var awsSecrets = map[string]string{"user": "hush/user+1", "role": "hush-role"}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)$`)

// signedFor checks a request as Amazon's "Create a signed AWS API request" describes, with no
// code in common with the signer.
func signedFor(service string, r *http.Request, body []byte) bool {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil || parts[1] == "role" && r.Header.Get("X-Amz-Security-Token") != "hush-session" {
		return false
	}
	id, signed, signature, date := parts[1], parts[3], parts[4], r.Header.Get("X-Amz-Date")
	r.Header.Set("Host", r.Host)
	var headers string
	for name := range strings.SplitSeq(signed, ";") {
		headers += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical := fmt.Sprintf("%s\n%s\n%s\n%s\n%s\n%x", r.Method, r.URL.Path, r.URL.RawQuery, headers, signed, sha256.Sum256(body))
	scope := []string{date[:8], awsRegion, service, "aws4_request"}
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"), sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + awsSecrets[id])
	for _, text := range append(scope, toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == signature
}

// startAWS serves the requests that are signed for a service. Like Amazon, it quotes the others.
func startAWS(t *testing.T, service string, answer func(w http.ResponseWriter, r *http.Request, body []byte)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !signedFor(service, r, body) {
			http.Error(w, "SignatureDoesNotMatch x-amz-security-token:"+r.Header.Get("X-Amz-Security-Token"), http.StatusForbidden)
			return
		}
		answer(w, r, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type ec2Instance struct{ role, state, private, public, v6 string }

// ec2 answers DescribeInstances. Each page covers one instance, and is empty if the filters leave that out.
type ec2 struct {
	url       string
	mu        sync.Mutex
	instances []ec2Instance
}

func startEC2(t *testing.T, instances ...ec2Instance) *ec2 {
	e := &ec2{instances: instances}
	e.url = startAWS(t, "ec2", e.describe)
	return e
}

func (e *ec2) set(instances ...ec2Instance) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.instances = instances
}

func (e *ec2) describe(w http.ResponseWriter, _ *http.Request, body []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	form, _ := url.ParseQuery(string(body))
	if form.Get("Action") != "DescribeInstances" || form.Get("Version") != "2016-11-15" {
		http.Error(w, "InvalidAction", http.StatusBadRequest)
		return
	}
	page, _ := strconv.Atoi(strings.TrimPrefix(form.Get("NextToken"), "a+b/="))
	fmt.Fprint(w, `<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><reservationSet>`)
	if page < len(e.instances) && e.instances[page].passes(form) {
		i := e.instances[page]
		fmt.Fprintf(w, `<item><instancesSet><item><privateIpAddress>%s</privateIpAddress><ipAddress>%s</ipAddress>
			<networkInterfaceSet><item><privateIpAddress>192.0.2.1</privateIpAddress>
			<ipv6AddressesSet><item><ipv6Address>%s</ipv6Address></item></ipv6AddressesSet></item></networkInterfaceSet>
			</item></instancesSet></item>`, i.private, i.public, i.v6)
	}
	fmt.Fprint(w, `</reservationSet>`)
	if page+1 < len(e.instances) {
		fmt.Fprintf(w, `<nextToken>a+b/=%d</nextToken>`, page+1)
	}
	fmt.Fprint(w, `</DescribeInstancesResponse>`)
}

func (i ec2Instance) passes(form url.Values) bool {
	has := map[string]string{"tag:role": i.role, "instance-state-name": i.state}
	for n := 1; form.Has(fmt.Sprintf("Filter.%d.Name", n)); n++ {
		if has[form.Get(fmt.Sprintf("Filter.%d.Name", n))] != form.Get(fmt.Sprintf("Filter.%d.Value.1", n)) {
			return false
		}
	}
	return true
}

const userKey = " region=" + awsRegion + " access_key_id=user secret_access_key=hush/user+1"

func TestEC2Lookups(t *testing.T) {
	api := startEC2(t,
		ec2Instance{"a&b c", "running", "10.0.0.1", "203.0.113.1", "2001:db8::1"}, ec2Instance{"web", "running", "10.0.0.2", "", ""},
		ec2Instance{"a&b c", "stopped", "10.0.0.3", "", ""}, ec2Instance{"a&b c", "running", "10.0.0.4", "", ""})
	container := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "hush-container" {
			fmt.Fprint(w, roleKey)
		}
	}))
	defer container.Close()
	redirect := httptest.NewServer(http.RedirectHandler(api.url, http.StatusTemporaryRedirect))
	defer redirect.Close()
	shared := "AWS_SHARED_CREDENTIALS_FILE=" + harness.WriteFile(t, "credentials",
		"\ufeff[default]\r\naws_access_key_id=user\r\naws_secret_access_key=hush-wrong\r\n[ join ]\r\nAWS_ACCESS_KEY_ID = user\r\naws_secret_access_key = hush/user+1\r\n")

	const tagged, both = `provider=aws tag_key=role tag_value="a&b c"`, "10.0.0.1 10.0.0.4"
	query := tagged + " endpoint=" + api.url
	inRegion := query + " region=" + awsRegion
	runLookups(t, map[string]lookup{
		"string":      {query: query + userKey, env: []string{"AWS_ACCESS_KEY_ID=other"}, found: both},
		"public_v4":   {query: query + userKey + " addr_type=public_v4", found: "203.0.113.1"},
		"public_v6":   {query: query + userKey + " addr_type=public_v6", found: "2001:db8::1"},
		"environment": {query: query, env: []string{"AWS_REGION=" + awsRegion, "AWS_ACCESS_KEY_ID=role", "AWS_SECRET_ACCESS_KEY=hush-role", "AWS_SESSION_TOKEN=hush-session"}, found: both},
		"profile":     {query: inRegion, env: []string{shared, "AWS_PROFILE=join"}, found: both},
		"container":   {query: inRegion, env: []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + container.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN=hush-container"}, found: both},
		"instance":    {query: query, found: both, asksInstance: true},

		"wrong key":     {query: inRegion, env: []string{shared}, err: "403: SignatureDoesNotMatch"},
		"wrong region":  {query: query + " region=us-east-1", err: "x-amz-security-token:<redacted>", asksInstance: true},
		"half a key":    {query: inRegion, env: []string{"AWS_ACCESS_KEY_ID=user"}, err: "the environment must give both"},
		"wrong profile": {query: inRegion, env: []string{shared, "AWS_PROFILE=typo"}, err: `names "typo"`},
		"web identity":  {query: inRegion, env: []string{"AWS_WEB_IDENTITY_TOKEN_FILE=/token"}, err: "is not supported"},
		"forbidden":     {query: query, env: []string{"AWS_EC2_METADATA_DISABLED=true"}, err: "AWS_EC2_METADATA_DISABLED"},
		"redirected":    {query: tagged + userKey + " endpoint=" + redirect.URL, err: "answered 307"},
		"none":          {query: "provider=aws tag_key=role tag_value=db endpoint=" + api.url + userKey, err: "found no server"},
	})
}

func TestECSLookups(t *testing.T) {
	// A task's ARN here is its cluster, family, role and address.
	tasks := []string{"one servers server 10.0.1.1", "one web web 10.0.1.2", "one canaries server 10.0.1.3", "two servers server 10.0.2.1"}
	endpoint := startAWS(t, "ecs", func(w http.ResponseWriter, r *http.Request, body []byte) {
		var in struct {
			Cluster, Family, NextToken string
			Tasks, Include             []string
		}
		_ = json.Unmarshal(body, &in)
		page, _ := strconv.Atoi(in.NextToken)
		reply := map[string]any{}
		switch strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonEC2ContainerServiceV20141113.") {
		case "ListClusters":
			reply = []map[string]any{{"clusterArns": []string{"one"}, "nextToken": "1"}, {"clusterArns": []string{"two"}}}[page]
		case "ListTasks":
			if strings.HasPrefix(tasks[page], in.Cluster+" "+in.Family) {
				reply["taskArns"] = tasks[page : page+1]
			}
			if page+1 < len(tasks) {
				reply["nextToken"] = strconv.Itoa(page + 1)
			}
		case "DescribeTasks":
			task := strings.Fields(in.Tasks[0])
			if len(in.Include) == 1 && in.Include[0] == "TAGS" && in.Cluster == task[0] {
				reply["tasks"] = json.RawMessage(fmt.Sprintf(`[{"desiredStatus": "RUNNING", "tags": [{"key": "role", "value": %q}],
					"attachments": [{"details": [{"name": "subnetId", "value": "s"}, {"name": "privateIPv4Address", "value": %q}]}]}]`, task[2], task[3]))
			}
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
	query := "provider=aws service=ecs tag_key=role tag_value=server endpoint=" + endpoint + userKey
	runLookups(t, map[string]lookup{
		"all":     {query: query, found: "10.0.1.1 10.0.1.3 10.0.2.1"},
		"cluster": {query: query + " ecs_cluster=two", found: "10.0.2.1"},
		"family":  {query: query + " ecs_family=servers", found: "10.0.1.1 10.0.2.1"},
	})
}
