package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// linkLocal is where all three clouds serve metadata. Each one's own tools read the
// same variable as we do for another address.
const linkLocal = "169.254.169.254"

// Metadata is a cloud's metadata service.
type Metadata struct {
	base string
	// header proves to the service that a request was not forged through a URL alone.
	header, value string
}

// AWS opens a session with EC2's service, in version 2 of its protocol.
func AWS(ctx context.Context) (Metadata, error) {
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return Metadata{}, errors.New("AWS_EC2_METADATA_DISABLED forbids asking the instance's metadata service")
	}
	base := strings.TrimSuffix(cmp.Or(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "http://"+linkLocal), "/")
	opening := Metadata{base + "/latest/", "X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60"}
	token, err := opening.call(ctx, http.MethodPut, "api/token")
	return Metadata{base + "/latest/meta-data/", "X-Aws-Ec2-Metadata-Token", token}, err
}

// GCE returns Compute Engine's service.
func GCE() Metadata {
	return Metadata{"http://" + cmp.Or(os.Getenv("GCE_METADATA_HOST"), linkLocal) + "/computeMetadata/v1/", "Metadata-Flavor", "Google"}
}

// Azure returns Azure's service.
func Azure() Metadata {
	base := strings.TrimSuffix(cmp.Or(os.Getenv("AZURE_POD_IDENTITY_AUTHORITY_HOST"), "http://"+linkLocal), "/")
	return Metadata{base + "/metadata/", "Metadata", "true"}
}

// Text returns one value.
func (m Metadata) Text(ctx context.Context, path string) (string, error) {
	return m.call(ctx, http.MethodGet, path)
}

// JSON decodes one document.
func (m Metadata) JSON(ctx context.Context, path string, into any) error {
	text, err := m.Text(ctx, path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("the metadata service's %s: %w", path, err)
	}
	return nil
}

func (m Metadata) call(ctx context.Context, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.base+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set(m.header, m.value)
	body, err := Send(Local, request)
	if err != nil {
		return "", fmt.Errorf("asking the metadata service for %s: %w", path, err)
	}
	return strings.TrimSpace(string(body)), nil
}
