package autojoin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

// awsCredentials returns the first key that there is, in the order of Amazon's own tools: in the
// string, the environment, the shared file, the container's role and the instance's role.
func awsCredentials(ctx context.Context, q *query) (credentials.Credentials, error) {
	if id := q.values["access_key_id"]; id != "" {
		return credentials.Credentials{AccessKeyID: id, SecretAccessKey: q.values[secretKey]}, nil
	}
	if id := os.Getenv("AWS_ACCESS_KEY_ID"); id != "" {
		return awsKey{id, os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")}.complete("the environment")
	}
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" { // going on would act as another identity than was meant
		return credentials.Credentials{}, errors.New("AWS_WEB_IDENTITY_TOKEN_FILE is not supported; give a key, or use the instance's role")
	}
	key, err := sharedAWSKey()
	if err != nil {
		return credentials.Credentials{}, err
	}
	if key != (awsKey{}) {
		return key.complete("the shared credentials file")
	}
	if address := containerRoleURL(); address != "" {
		key, err = containerRoleKey(ctx, q, address)
	} else {
		key, err = instanceRoleKey(ctx)
	}
	if err != nil {
		return credentials.Credentials{}, fmt.Errorf("no key is given, and the machine's role gives none: %w", err)
	}
	return key.complete("the machine's role")
}

// awsKey is a key as a role's JSON has it.
type awsKey struct{ AccessKeyID, SecretAccessKey, Token string }

func (k awsKey) complete(source string) (credentials.Credentials, error) {
	if k.AccessKeyID == "" || k.SecretAccessKey == "" {
		return credentials.Credentials{}, fmt.Errorf("%s must give both an access key's ID and its secret", source)
	}
	return credentials.Credentials{AccessKeyID: k.AccessKeyID, SecretAccessKey: k.SecretAccessKey, SessionToken: k.Token}, nil
}

// sharedAWSKey returns the key of the chosen profile, or none if no profile is chosen and there is no default.
func sharedAWSKey() (awsKey, error) {
	home, _ := os.UserHomeDir() // a service may have none
	path, profile := os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), os.Getenv("AWS_PROFILE")
	if path == "" && home != "" {
		path = filepath.Join(home, ".aws", "credentials")
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return awsKey{}, err
	}
	values := iniSection(string(text), cmp.Or(profile, "default"))
	key := awsKey{values["aws_access_key_id"], values["aws_secret_access_key"], values["aws_session_token"]}
	if profile != "" && key == (awsKey{}) {
		return key, fmt.Errorf("AWS_PROFILE names %q, which has no key in the shared credentials file", profile)
	}
	return key, nil
}

func iniSection(text, wanted string) map[string]string {
	values, section := map[string]string{}, ""
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if rest, opens := strings.CutPrefix(strings.TrimSpace(line), "["); opens {
			name, _, _ := strings.Cut(rest, "]")
			section = strings.TrimSpace(name)
		} else if key, value, ok := strings.Cut(line, "="); ok && section == wanted {
			values[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
	}
	return values
}

// containerRoleURL returns where ECS or EKS serves the role of the agent's container, if it runs in one.
func containerRoleURL() string {
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return "http://169.254.170.2" + path
	}
	return os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
}

func containerRoleKey(ctx context.Context, q *query, address string) (key awsKey, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return key, err
	}
	token := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
	if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return key, err
		}
		token = strings.TrimSpace(string(text))
	}
	if token != "" {
		q.conceal(token)
		request.Header.Set("Authorization", token)
	}
	body, err := cloud.Send(cloud.Local, request)
	if err == nil {
		err = json.Unmarshal(body, &key)
	}
	return key, err
}

func instanceRoleKey(ctx context.Context) (key awsKey, _ error) {
	const roles = "iam/security-credentials/"
	service, err := cloud.AWS(ctx)
	if err != nil {
		return key, err
	}
	role, err := service.Text(ctx, roles) // an instance has at most one
	if err == nil {
		err = service.JSON(ctx, roles+url.PathEscape(role), &key)
	}
	return key, err
}
