//go:build linux && system

package mesh

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// mockConsul stands in for a Consul that has gateways, which 1.7 lacks. It follows the documentation
// of /v1/config, of logging in and of the agent's services, and shares no type with Consul's client.
type mockConsul struct {
	address string

	mu sync.Mutex
	// entries is keyed by "kind/name", and services by ID.
	entries, services map[string]object
	index, writes     int
	// logins counts the tokens that are logged in, by secret. While leaderless is set none can be logged out.
	logins     map[string]int
	leaderless bool
}

func startMockConsul(t *testing.T) *mockConsul {
	m := &mockConsul{entries: map[string]object{}, services: map[string]object{}, logins: map[string]int{}}
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request, object) (int, any){
		"GET /v1/agent/self": m.self, "GET /v1/agent/checks": func(*http.Request, object) (int, any) { return http.StatusOK, object{} },
		"GET /v1/agent/services": m.listServices, "PUT /v1/agent/service/register": m.register, "PUT /v1/agent/service/deregister/{id}": m.deregister,
		"POST /v1/acl/login": m.login, "POST /v1/acl/logout": m.logout,
		"PUT /v1/config": m.apply, "GET /v1/config/{kind}/{name}": m.read, "DELETE /v1/config/{kind}/{name}": m.remove,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var body object
			_ = json.NewDecoder(r.Body).Decode(&body) // most requests have none
			m.mu.Lock()
			defer m.mu.Unlock()
			status, reply := answer(r, body)
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(reply) // the caller may have gone
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.address = strings.TrimPrefix(server.URL, "http://")
	return m
}

func (m *mockConsul) self(*http.Request, object) (int, any) {
	return http.StatusOK, object{
		"Config":      object{"Version": "1.16.1", "Datacenter": "dc1", "NodeName": "mock"},
		"DebugConfig": object{"ConnectEnabled": true, "GRPCPort": 8502},
		"xDS":         object{"SupportedProxies": object{"envoy": []string{"1.26.4", "1.25.9"}}},
	}
}

// login gives a token that names the service in the caller's identity, whose signature other tests check.
func (m *mockConsul) login(_ *http.Request, request object) (int, any) {
	parts := strings.Split(fmt.Sprint(request["BearerToken"], ".."), ".")
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1]) // what is not JSON is refused below
	var claims object
	if err := json.Unmarshal(payload, &claims); err != nil {
		return http.StatusForbidden, err.Error()
	}
	secret := fmt.Sprint("token-of-", claims["nomad_service"])
	m.logins[secret]++
	return http.StatusOK, object{"SecretID": secret}
}

func (m *mockConsul) logout(r *http.Request, _ object) (int, any) {
	secret := r.Header.Get("X-Consul-Token")
	switch {
	case m.leaderless:
		return http.StatusInternalServerError, "No cluster leader"
	case m.logins[secret] == 0:
		return http.StatusForbidden, "ACL not found"
	}
	m.logins[secret]--
	return http.StatusOK, true
}

func (m *mockConsul) listServices(*http.Request, object) (int, any) { return http.StatusOK, m.services }

func (m *mockConsul) register(_ *http.Request, service object) (int, any) {
	service["Service"] = service["Name"]
	m.services[service["ID"].(string)] = service
	return http.StatusOK, nil
}

func (m *mockConsul) deregister(r *http.Request, _ object) (int, any) {
	delete(m.services, r.PathValue("id"))
	return http.StatusOK, nil
}

// mayChange applies "cas": with 0 an entry must not exist, and with another index it must have that one.
func (m *mockConsul) mayChange(r *http.Request, key string) bool {
	index := "0"
	if stored := m.entries[key]; stored != nil {
		index = fmt.Sprint(stored["ModifyIndex"])
	}
	return !r.URL.Query().Has("cas") || r.URL.Query().Get("cas") == index
}

// apply refuses an entry that names the service "unfit", as Consul does one whose protocol is not its listener's.
func (m *mockConsul) apply(r *http.Request, entry object) (int, any) {
	key := fmt.Sprint(entry["Kind"], "/", entry["Name"])
	if strings.Contains(fmt.Sprint(entry), "unfit") {
		return http.StatusInternalServerError, "service unfit has protocol tcp, which does not match defined listener protocol http"
	}
	if !m.mayChange(r, key) {
		return http.StatusOK, false
	}
	m.index++
	m.writes++
	entry["ModifyIndex"] = m.index
	m.entries[key] = entry
	return http.StatusOK, true
}

func (m *mockConsul) read(r *http.Request, _ object) (int, any) {
	if entry := m.entries[r.PathValue("kind")+"/"+r.PathValue("name")]; entry != nil {
		return http.StatusOK, entry
	}
	return http.StatusNotFound, "Config entry not found"
}

func (m *mockConsul) remove(r *http.Request, _ object) (int, any) {
	key := r.PathValue("kind") + "/" + r.PathValue("name")
	if !m.mayChange(r, key) {
		return http.StatusOK, false
	}
	delete(m.entries, key)
	return http.StatusOK, true
}

// locked lets a test look at the mock, or change it.
func (m *mockConsul) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// entry returns a stored entry as JSON with sorted keys, which is "null" if there is none.
func (m *mockConsul) entry(key string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return asJSON(m.entries[key])
}

// service returns the registration of the service with this name, or nil.
func (m *mockConsul) service(name string) object {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, service := range m.services {
		if service["Name"] == name {
			return service
		}
	}
	return nil
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // tests give it only plain values
	return string(text)
}
