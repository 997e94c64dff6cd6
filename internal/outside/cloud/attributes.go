package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Fingerprints has, by a cloud's name, what returns the node attributes of a machine there.
// The attributes have Nomad's names, which jobs and the Nomad Autoscaler look for.
var Fingerprints = map[string]func(context.Context) (map[string]string, error){
	"aws": awsAttributes, "gce": gceAttributes, "azure": azureAttributes,
}

// attributes collects those of one cloud, leaving out the empty ones.
type attributes struct {
	cloud  string
	values map[string]string
}

func newAttributes(cloud string) attributes { return attributes{cloud, map[string]string{}} }

// shared sets an attribute that machines of one kind have in common.
func (a attributes) shared(name, value string) {
	if value != "" {
		a.values["platform."+a.cloud+"."+name] = value
	}
}

// unique sets an attribute that differs between machines, and so must not split their class.
func (a attributes) unique(name, value string) {
	if value != "" {
		a.values["unique.platform."+a.cloud+"."+name] = value
	}
}

// labelled sets an attribute that the machine's owner has named. A name may start with "unique.".
func (a attributes) labelled(kind, name, value string) {
	if rest, isUnique := strings.CutPrefix(name, "unique."); isUnique {
		a.unique(kind+"."+rest, value)
	} else {
		a.shared(kind+"."+name, value)
	}
}

func awsAttributes(ctx context.Context) (map[string]string, error) {
	service, err := AWS(ctx)
	if err != nil {
		return nil, err
	}
	a := newAttributes("aws")
	for key, set := range map[string]func(name, value string){
		"ami-id": a.shared, "instance-life-cycle": a.shared, "instance-type": a.shared, "placement/availability-zone": a.shared,
		"hostname": a.unique, "instance-id": a.unique, "local-hostname": a.unique, "local-ipv4": a.unique,
		"mac": a.unique, "public-hostname": a.unique, "public-ipv4": a.unique,
	} {
		value, err := service.Text(ctx, key)
		// An instance may lack most of these, such as a public address.
		if err != nil && (!IsNotFound(err) || key == "instance-id") {
			return nil, err
		}
		set(strings.ReplaceAll(key, "/", "."), value)
	}
	return a.values, nil
}

// gcePrivateKeys matches the custom metadata that holds scripts, keys or passwords. Whoever may
// read a node can read its attributes.
var gcePrivateKeys = regexp.MustCompile(`(?i)script|user-data|kube-env|keys?$|secret|token|password|credential`)

// maxCustomValueBytes keeps documents, which no constraint compares, out of every server's memory.
const maxCustomValueBytes = 256

func gceAttributes(ctx context.Context) (map[string]string, error) {
	var instance struct {
		ID                                       json.Number
		Hostname, CPUPlatform, MachineType, Zone string
		Scheduling                               struct{ AutomaticRestart, OnHostMaintenance, Preemptible string }
		Tags                                     []string
		Attributes                               map[string]string
		NetworkInterfaces                        []struct {
			Network, IP   string
			AccessConfigs []struct{ ExternalIP string }
		}
	}
	if err := GCE().JSON(ctx, "instance/?recursive=true", &instance); err != nil {
		return nil, err
	}
	if instance.ID == "" {
		return nil, errors.New("the metadata service names no instance")
	}
	a := newAttributes("gce")
	a.unique("id", instance.ID.String())
	a.unique("hostname", instance.Hostname)
	a.shared("cpu-platform", instance.CPUPlatform)
	a.shared("machine-type", path.Base(instance.MachineType))
	a.shared("zone", path.Base(instance.Zone))
	a.shared("scheduling.automatic-restart", instance.Scheduling.AutomaticRestart)
	a.shared("scheduling.on-host-maintenance", instance.Scheduling.OnHostMaintenance)
	a.shared("scheduling.preemptible", instance.Scheduling.Preemptible)
	for _, nic := range instance.NetworkInterfaces {
		network := "network." + path.Base(nic.Network)
		a.shared(network, "true")
		a.unique(network+".ip", nic.IP)
		for i, access := range nic.AccessConfigs {
			a.unique(network+".external-ip."+strconv.Itoa(i), access.ExternalIP)
		}
	}
	for _, tag := range instance.Tags {
		a.labelled("tag", tag, "true")
	}
	for key, value := range instance.Attributes {
		value = strings.TrimSpace(value)
		if !gcePrivateKeys.MatchString(key) && len(value) <= maxCustomValueBytes && !strings.Contains(value, "\n") {
			a.labelled("attr", key, value)
		}
	}
	return a.values, nil
}

// AzureInstance is what Azure's metadata service says of the machine.
type AzureInstance struct {
	Compute struct {
		VMID, Name, Location, Zone, VMSize                string
		SubscriptionID, ResourceGroupName, VMScaleSetName string
		TagsList                                          []struct{ Name, Value string }
	}
	Network struct {
		Interface []struct {
			MACAddress string
			IPv4, IPv6 struct {
				IPAddress []struct{ PrivateIPAddress, PublicIPAddress string }
			}
		}
	}
}

// DescribeAzureInstance asks Azure's metadata service about the machine.
func DescribeAzureInstance(ctx context.Context) (*AzureInstance, error) {
	var instance AzureInstance
	if err := Azure().JSON(ctx, "instance?api-version=2021-02-01", &instance); err != nil {
		return nil, err
	}
	if instance.Compute.VMID == "" {
		return nil, errors.New("the metadata service names no instance")
	}
	return &instance, nil
}

func azureAttributes(ctx context.Context) (map[string]string, error) {
	instance, err := DescribeAzureInstance(ctx)
	if err != nil {
		return nil, err
	}
	a, compute := newAttributes("azure"), instance.Compute
	a.unique("id", compute.VMID)
	a.unique("name", compute.Name)
	a.shared("location", compute.Location)
	a.shared("zone", compute.Zone)
	a.shared("vm-size", compute.VMSize)
	a.shared("resource-group", compute.ResourceGroupName)
	a.shared("scale-set", compute.VMScaleSetName)
	for _, tag := range compute.TagsList {
		a.labelled("tag", tag.Name, tag.Value)
	}
	if len(instance.Network.Interface) == 0 {
		return a.values, nil
	}
	nic := instance.Network.Interface[0]
	a.unique("mac", nic.MACAddress)
	if addresses := nic.IPv4.IPAddress; len(addresses) > 0 {
		a.unique("local-ipv4", addresses[0].PrivateIPAddress)
		a.unique("public-ipv4", addresses[0].PublicIPAddress)
	}
	if addresses := nic.IPv6.IPAddress; len(addresses) > 0 {
		a.unique("local-ipv6", addresses[0].PrivateIPAddress)
		a.unique("public-ipv6", addresses[0].PublicIPAddress)
	}
	return a.values, nil
}

// CheckName refuses the name of a cloud that has no fingerprint. An empty name means no cloud.
func CheckName(name string) error {
	if name != "" && Fingerprints[name] == nil {
		return fmt.Errorf(`must be "aws", "gce" or "azure", not %q`, name)
	}
	return nil
}
