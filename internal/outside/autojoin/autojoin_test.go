package autojoin

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// What calls a cloud or DNS is tested in e2e/clouds, where nothing can leave the machine.

func TestPairsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"a=1 b=2":                   {"a": "1", "b": "2"},
		"\ta = 1 \r\n  b=2\r\n":     {"a": "1", "b": "2"},
		`"a"="x \"y\" \\" b=""`:     {"a": `x "y" \`, "b": ""},
		`a='fpO+fc==' b=fpO+fc==`:   {"a": "fpO+fc==", "b": "fpO+fc=="},
		`a="us-\w+" b=arn:aws:x/y`:  {"a": `us-\w+`, "b": "arn:aws:x/y"},
		`a=QUJD= b="c=d e=f" c=é,x`: {"a": "QUJD=", "b": "c=d e=f", "c": "é,x"},
	} {
		if got, err := parsePairs(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakesAreRefusedByName(t *testing.T) {
	const aws = "provider=aws tag_key=k tag_value=v "
	for entry, want := range map[string]string{
		"tag_key=k secret_access_key=hush":                  "needs provider=",
		"provider=linode api_token=hush":                    `"linode" is not supported`,
		"10.0.0.1 provider=aws":                             "must be pairs",
		"provider=aws tag_key=k":                            "tag_value is required",
		aws + "profile=hush":                                `no key "profile"`,
		aws + "tag_key=again":                               "tag_key is given twice",
		aws + "secret_access_key=hush":                      "both access_key_id and secret_access_key",
		aws + "access_key_id= secret_access_key=hush":       "access_key_id has no value",
		aws + "secret_access_key=hush hush":                 "follows the value of secret_access_key",
		aws + `secret_access_key="hush`:                     "secret_access_key has a value whose quotes",
		aws + "addr_type=private_v6":                        "addr_type must be one of",
		aws + "service=eks":                                 "service must be one of",
		aws + "ecs_family=f":                                "need service=ecs",
		aws + "service=ecs addr_type=public_v4":             "only be private_v4",
		aws + "region=evil.example/":                        "is no region",
		aws + "endpoint=https://me:hush@api.example":        "without a password",
		"provider=gce project_name=p":                       "give tag_value",
		"provider=gce label_key=k":                          "both label_key and label_value",
		"provider=gce tag_value=v zone_pattern=(":           "zone_pattern",
		"provider=azure":                                    "give either",
		"provider=azure vm_scale_set=s":                     "both resource_group and vm_scale_set",
		"provider=azure tag_name=n msft_telemetry_opt_in=1": "no telemetry",
		"provider=srv service=s":                            "domain is required",
		"exec= ":                                            "names no program",
		"exec=TOKEN=hush list":                              "no quotes or variables",
	} {
		err := List{"10.0.0.1", entry}.Check()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v; want %q and no secret", entry, err, want)
		}
	}
}

func TestJSONHidesSecrets(t *testing.T) {
	text, err := json.Marshal(List{
		"10.0.0.1", `provider=aws tag_key="a b" tag_value=v access_key_id=id secret_access_key='hush='`, "exec=/bin/list -token hush", "oops=hush",
	})
	var got []string
	if err == nil {
		err = json.Unmarshal(text, &got)
	}
	want := []string{
		"10.0.0.1", `provider=aws access_key_id=id secret_access_key=<redacted> tag_key="a b" tag_value=v`, "exec=/bin/list <redacted>", "<redacted>",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestNoOrderOfKeysShowsTheSecret(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		words := []string{"provider=aws", "tag_key=k", "tag_value=v", "access_key_id=id", "secret_access_key=hush"}
		words = append(words, []string{"region=", "=", `"`, "stray", "endpoint =", "ecs_family=f", ""}[rng.IntN(7)])
		rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		list := List{strings.Join(words, " ")}
		shown, _ := json.Marshal(list)
		if err := list.Check(); strings.Contains(string(shown), "hush") || err != nil && strings.Contains(err.Error(), "hush") {
			t.Fatalf("seed %d: %q is shown as %s, with %v", seed, list, shown, err)
		}
	}
}

func TestExec(t *testing.T) {
	for script, want := range map[string]struct{ addrs, err string }{
		`printf '\357\273\27710.0.0.2:1\r\n[fd00::1]:2 fd00::2 %s\n' "$1"`: {addrs: "10.0.0.1 10.0.0.2:1 [fd00::1]:2 fd00::2 s1.example"},
		`echo "no such $2, or ${2#*=}" >&2; exit 3`:                        {"10.0.0.1", "exit status 3: no such <redacted>, or <redacted>"},
		`echo 10.0.0.2 "$2"`:           {"10.0.0.1", "word 2 of the program's output is no address"},
		`echo 10.0.0.2:99999`:          {"10.0.0.1", "word 1 of"},
		`yes 10.0.0.2 | head -n 10000`: {"10.0.0.1", "more than 64 KiB"},
		`true`:                         {"10.0.0.1", "found no server"},
	} {
		path := filepath.Join(t.TempDir(), "list")
		if err := os.WriteFile(path, []byte(script), 0o644); err != nil {
			t.Fatal(err)
		}
		addrs, err := List{"10.0.0.1", "exec=sh " + path + " s1.example token=hush-hush"}.Resolve(t.Context())
		if got := strings.Join(addrs, " "); got != want.addrs {
			t.Errorf("%s: found %q, want %q", script, got, want.addrs)
		}
		if (err == nil) != (want.err == "") || err != nil && (!strings.Contains(err.Error(), want.err) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: %v; want %q and no secret", script, err, want.err)
		}
	}
}

func TestAmazonsHosts(t *testing.T) {
	for region, want := range map[string]string{"eu-west-1": "ec2.eu-west-1.amazonaws.com", "cn-north-1": "ec2.cn-north-1.amazonaws.com.cn"} {
		if got := new(query).endpoint(awsHost("ec2", region)); got != "https://"+want {
			t.Errorf("%s: %s, want %s", region, got, want)
		}
	}
}
