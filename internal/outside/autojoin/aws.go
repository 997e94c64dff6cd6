package autojoin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"

	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
)

var awsProvider = provider{
	keys:  []string{"region", "tag_key", "tag_value", "addr_type", "access_key_id", secretKey, "service", "ecs_cluster", "ecs_family", "endpoint"},
	check: checkAWS,
	find:  findAWS,
}

// awsRegionName is strict because a region becomes part of a host's name.
var awsRegionName = regexp.MustCompile(`^[a-z0-9-]+$`)

func checkAWS(q *query) error {
	onECS := q.values["service"] == "ecs"
	switch region := q.values["region"]; {
	case region != "" && !awsRegionName.MatchString(region):
		return fmt.Errorf("%q is no region", region)
	case !onECS && q.values["ecs_cluster"]+q.values["ecs_family"] != "":
		return errors.New("ecs_cluster and ecs_family need service=ecs")
	case onECS && cmp.Or(q.values["addr_type"], "private_v4") != "private_v4":
		return errors.New("with service=ecs, addr_type can only be private_v4")
	}
	return cmp.Or(
		q.require("tag_key", "tag_value"), q.together("access_key_id", secretKey),
		q.oneOf("service", "ec2", "ecs"), q.oneOf("addr_type", "private_v4", "public_v4", "public_v6"))
}

func findAWS(ctx context.Context, q *query) (_ []string, err error) {
	api := awsAPI{service: cmp.Or(q.values["service"], "ec2")}
	if api.region, err = awsRegion(ctx, q); err != nil {
		return nil, err
	}
	if api.key, err = awsCredentials(ctx, q); err != nil {
		return nil, err
	}
	q.conceal(api.key.SecretAccessKey, api.key.SessionToken)
	api.endpoint = q.endpoint(awsHost(api.service, api.region))
	if api.service == "ecs" {
		return findECSTasks(ctx, q, api)
	}
	return findEC2Instances(ctx, q, api)
}

func awsHost(service, region string) string {
	if strings.HasPrefix(region, "cn-") {
		return service + "." + region + ".amazonaws.com.cn"
	}
	return service + "." + region + ".amazonaws.com"
}

func awsRegion(ctx context.Context, q *query) (string, error) {
	// ECS sets the variable for its tasks, which may have no instance to ask.
	region := cmp.Or(q.values["region"], os.Getenv("AWS_REGION"))
	if region == "" {
		service, err := cloud.AWS(ctx)
		if err == nil {
			region, err = service.Text(ctx, "placement/region")
		}
		if err != nil {
			return "", fmt.Errorf("no region is given, and the instance's is not known: %w", err)
		}
	}
	if !awsRegionName.MatchString(region) {
		return "", fmt.Errorf("%q is no region", region)
	}
	return region, nil
}

// awsAPI is one of Amazon's services in one region.
type awsAPI struct {
	service, region, endpoint string
	key                       credentials.Credentials
}

// post signs and sends a request, and returns the reply's body.
func (a awsAPI) post(ctx context.Context, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.endpoint+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	hash := sha256.Sum256(body)
	err = sigv4.New().SignRequest(&sigv4.SignRequestInput{Request: request, PayloadHash: hash[:], Credentials: a.key, Service: a.service, Region: a.region})
	if err != nil {
		return nil, err
	}
	return cloud.Send(cloud.API, request)
}

// findEC2Instances returns an address of each running instance that has the tag.
func findEC2Instances(ctx context.Context, q *query, api awsAPI) (addrs []string, _ error) {
	form := url.Values{
		"Action": {"DescribeInstances"}, "Version": {"2016-11-15"}, "MaxResults": {"500"},
		"Filter.1.Name": {"tag:" + q.values["tag_key"]}, "Filter.1.Value.1": {q.values["tag_value"]},
		"Filter.2.Name": {"instance-state-name"}, "Filter.2.Value.1": {"running"},
	}
	err := eachPage(func(token string) (string, error) {
		if token != "" {
			form.Set("NextToken", token)
		}
		body, err := api.post(ctx, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, []byte(form.Encode()))
		if err != nil {
			return "", err
		}
		var page struct {
			XMLName   xml.Name      `xml:"DescribeInstancesResponse"`
			Instances []ec2Instance `xml:"reservationSet>item>instancesSet>item"`
			NextToken string        `xml:"nextToken"`
		}
		if err := xml.Unmarshal(body, &page); err != nil {
			return "", fmt.Errorf("reading the reply to DescribeInstances: %w", err)
		}
		for _, instance := range page.Instances {
			addrs = append(addrs, instance.addresses(q.values["addr_type"])...)
		}
		return page.NextToken, nil
	})
	return addrs, err
}

type ec2Instance struct {
	PrivateV4 string   `xml:"privateIpAddress"`
	PublicV4  string   `xml:"ipAddress"`
	PublicV6  []string `xml:"networkInterfaceSet>item>ipv6AddressesSet>item>ipv6Address"`
}

func (i ec2Instance) addresses(kind string) []string {
	switch kind {
	case "public_v6":
		return i.PublicV6
	case "public_v4":
		return []string{i.PublicV4}
	}
	return []string{i.PrivateV4}
}
