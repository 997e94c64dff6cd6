package autojoin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

// maxPages stops a listing that never ends. It allows for 100,000 machines at 100 a page.
const maxPages = 1000

// eachPage calls read with an empty token, and then with each that it returns, until that is empty.
func eachPage(read func(token string) (next string, _ error)) error {
	var token string
	for range maxPages {
		var err error
		if token, err = read(token); err != nil || token == "" {
			return err
		}
	}
	return fmt.Errorf("the list has more than %d pages", maxPages)
}

// getJSON decodes the reply to a request that an OAuth access token allows.
func getJSON(ctx context.Context, address, accessToken string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	body, err := cloud.Send(cloud.API, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, reply)
}
