package autojoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

var azureProvider = provider{
	keys: []string{
		"tag_name", "tag_value", "resource_group", "vm_scale_set",
		"subscription_id", "tenant_id", "client_id", secretKey, "endpoint", "msft_telemetry_opt_in",
	},
	check: checkAzure,
	find:  findAzure,
}

func checkAzure(q *query) error {
	if optedIn, err := strconv.ParseBool(cmp.Or(q.values["msft_telemetry_opt_in"], "false")); optedIn || err != nil {
		return errors.New("msft_telemetry_opt_in can only be false, since Caravan sends no telemetry")
	}
	if err := cmp.Or(q.together("tag_name", "tag_value"), q.together("resource_group", "vm_scale_set")); err != nil {
		return err
	}
	if (q.values["tag_name"] == "") == (q.values["vm_scale_set"] == "") {
		return errors.New("give either tag_name and tag_value, or resource_group and vm_scale_set")
	}
	return nil
}

type azureInterface struct {
	Tags       map[string]string
	Properties struct {
		IPConfigurations []struct {
			Properties struct{ PrivateIPAddress string }
		}
	}
}

// hasTag compares names without regard to case, and values exactly, as Azure does.
func (i azureInterface) hasTag(name, value string) bool {
	for ownName, ownValue := range i.Tags {
		if strings.EqualFold(ownName, name) && ownValue == value {
			return true
		}
	}
	return false
}

// findAzure returns the private addresses of the network interfaces that have the tag, or belong to the scale set.
func findAzure(ctx context.Context, q *query) (addrs []string, _ error) {
	endpoint := q.endpoint("management.azure.com")
	first, err := azureListPath(ctx, q)
	if err != nil {
		return nil, err
	}
	accessToken, err := azureToken(ctx, q, endpoint+"/")
	if err != nil {
		return nil, err
	}
	q.conceal(accessToken)
	err = eachPage(func(link string) (string, error) {
		// The token goes to the endpoint alone, whichever host the link to the next page names.
		next, err := url.Parse(cmp.Or(link, first))
		if err != nil {
			return "", err
		}
		var page struct {
			Value    []azureInterface
			NextLink string
		}
		err = getJSON(ctx, endpoint+next.RequestURI(), accessToken, &page)
		for _, nic := range page.Value {
			if tag := q.values["tag_name"]; tag != "" && !nic.hasTag(tag, q.values["tag_value"]) {
				continue
			}
			for _, config := range nic.Properties.IPConfigurations {
				addrs = append(addrs, config.Properties.PrivateIPAddress)
			}
		}
		return page.NextLink, err
	})
	return addrs, err
}

// azureListPath returns the path of the first page of network interfaces.
func azureListPath(ctx context.Context, q *query) (string, error) {
	subscription := azureSetting(q, "subscription_id", "SUBSCRIPTION_ID")
	if subscription == "" {
		instance, err := cloud.DescribeAzureInstance(ctx)
		if err != nil {
			return "", fmt.Errorf("no subscription_id is given, and the instance's is not known: %w", err)
		}
		subscription = instance.Compute.SubscriptionID
	}
	root := "/subscriptions/" + url.PathEscape(subscription)
	if set := q.values["vm_scale_set"]; set != "" {
		return root + "/resourceGroups/" + url.PathEscape(q.values["resource_group"]) +
			"/providers/Microsoft.Compute/virtualMachineScaleSets/" + url.PathEscape(set) + "/networkInterfaces?api-version=2018-10-01", nil
	}
	return root + "/providers/Microsoft.Network/networkInterfaces?api-version=2023-09-01", nil
}

// azureSetting returns a key of the string, or else its variable as go-discover or Azure's own tools name it.
func azureSetting(q *query, key, variable string) string {
	return cmp.Or(q.values[key], os.Getenv("ARM_"+variable), os.Getenv("AZURE_"+variable))
}

// azureToken returns an access token of the application whose secret is given, or else of the machine's managed identity.
func azureToken(ctx context.Context, q *query, resource string) (string, error) {
	tenant, client := azureSetting(q, "tenant_id", "TENANT_ID"), azureSetting(q, "client_id", "CLIENT_ID")
	secret := azureSetting(q, secretKey, "CLIENT_SECRET")
	if secret == "" {
		return managedIdentityToken(ctx, client, resource)
	}
	q.conceal(secret)
	if tenant == "" || client == "" {
		return "", errors.New("a secret needs tenant_id and client_id")
	}
	authority := strings.TrimSuffix(cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"), "/")
	application := clientcredentials.Config{
		ClientID: client, ClientSecret: secret, Scopes: []string{resource + ".default"},
		TokenURL: authority + "/" + url.PathEscape(tenant) + "/oauth2/v2.0/token", AuthStyle: oauth2.AuthStyleInParams,
	}
	return exchange(ctx, application.TokenSource)
}

// managedIdentityToken takes a client's ID to choose among the machine's identities.
func managedIdentityToken(ctx context.Context, client, resource string) (string, error) {
	for _, variable := range []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"} {
		if os.Getenv(variable) != "" { // going on would act as another identity than was meant
			return "", fmt.Errorf("%s is not supported; give a secret, or use a managed identity", variable)
		}
	}
	params := url.Values{"api-version": {"2018-02-01"}, "resource": {resource}}
	if client != "" {
		params.Set("client_id", client)
	}
	return instanceToken(ctx, cloud.Azure(), "identity/oauth2/token?"+params.Encode())
}
