package autojoin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

var gceProvider = provider{
	keys:  []string{"project_name", "zone_pattern", "tag_value", "label_key", "label_value", "credentials_file", "endpoint"},
	check: checkGCE,
	find:  findGCE,
}

func checkGCE(q *query) error {
	if _, err := gceZones(q); err != nil {
		return err
	}
	if q.values["tag_value"]+q.values["label_key"] == "" {
		return errors.New("give tag_value, or label_key and label_value")
	}
	return q.together("label_key", "label_value")
}

// gceZones returns what a zone's whole name must match.
func gceZones(q *query) (*regexp.Regexp, error) {
	zones, err := regexp.Compile("^(?:" + cmp.Or(q.values["zone_pattern"], ".*") + ")$")
	if err != nil {
		return nil, fmt.Errorf("zone_pattern: %w", err)
	}
	return zones, nil
}

type gceInstance struct {
	Status            string
	Tags              struct{ Items []string }
	Labels            map[string]string
	NetworkInterfaces []struct{ NetworkIP string }
}

func (i gceInstance) matches(q *query) bool {
	tag, label := q.values["tag_value"], q.values["label_key"]
	hasTag := tag == "" || slices.Contains(i.Tags.Items, tag)
	hasLabel := label == "" || i.Labels[label] == q.values["label_value"]
	return i.Status == "RUNNING" && hasTag && hasLabel
}

// findGCE returns the first private address of each running instance that has the tag and the label.
func findGCE(ctx context.Context, q *query) (addrs []string, _ error) {
	zones, err := gceZones(q)
	if err != nil {
		return nil, err
	}
	project := q.values["project_name"]
	if project == "" {
		if project, err = cloud.GCE().Text(ctx, "project/project-id"); err != nil {
			return nil, fmt.Errorf("no project_name is given, and the instance's is not known: %w", err)
		}
	}
	accessToken, err := gceToken(ctx, q)
	if err != nil {
		return nil, err
	}
	q.conceal(accessToken)
	list := q.endpoint("compute.googleapis.com") + "/compute/v1/projects/" + url.PathEscape(project) + "/aggregated/instances?"
	params := url.Values{
		"returnPartialSuccess": {"true"}, // a zone that is down must not hide the servers of the others
		"fields":               {"nextPageToken,items/*/instances(status,tags/items,labels,networkInterfaces/networkIP)"},
	}
	err = eachPage(func(token string) (string, error) {
		if token != "" {
			params.Set("pageToken", token)
		}
		var page struct {
			// Items has keys such as "zones/us-west1-a".
			Items         map[string]struct{ Instances []gceInstance }
			NextPageToken string
		}
		err := getJSON(ctx, list+params.Encode(), accessToken, &page)
		for scope, zone := range page.Items {
			for _, instance := range zone.Instances {
				if zones.MatchString(path.Base(scope)) && instance.matches(q) && len(instance.NetworkInterfaces) > 0 {
					addrs = append(addrs, instance.NetworkInterfaces[0].NetworkIP)
				}
			}
		}
		return page.NextPageToken, err
	})
	return addrs, err
}

// gceToken returns an access token for the file that the string or the environment names, or else the instance's.
func gceToken(ctx context.Context, q *query) (string, error) {
	name := cmp.Or(q.values["credentials_file"], os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	if name == "" {
		return instanceToken(ctx, cloud.GCE(), "instance/service-accounts/default/token")
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return "", err
	}
	var file googleCredentials
	if json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &file) != nil {
		return "", fmt.Errorf("%s is not a JSON file of credentials", name)
	}
	q.conceal(file.ClientSecret, file.RefreshToken)
	tokenURL := cmp.Or(file.TokenURI, "https://oauth2.googleapis.com/token")
	switch file.Type {
	case "service_account":
		account := jwt.Config{
			Email: file.ClientEmail, PrivateKey: []byte(file.PrivateKey), PrivateKeyID: file.PrivateKeyID,
			TokenURL: tokenURL, Scopes: []string{"https://www.googleapis.com/auth/compute.readonly"},
		}
		return exchange(ctx, account.TokenSource)
	case "authorized_user":
		user := oauth2.Config{ClientID: file.ClientID, ClientSecret: file.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: tokenURL, AuthStyle: oauth2.AuthStyleInParams}}
		return exchange(ctx, func(ctx context.Context) oauth2.TokenSource {
			return user.TokenSource(ctx, &oauth2.Token{RefreshToken: file.RefreshToken})
		})
	}
	return "", fmt.Errorf("%s has credentials of the type %q; only service_account and authorized_user are supported", name, file.Type)
}

// googleCredentials is a file as Google's console or gcloud writes it.
type googleCredentials struct {
	Type         string `json:"type"`
	TokenURI     string `json:"token_uri"`
	ClientEmail  string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	PrivateKeyID string `json:"private_key_id"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
}
