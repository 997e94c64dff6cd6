package placement

import (
	"crypto/sha256"
	"encoding/json"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// class stands for the nodes on which every rule gives the same answer, unless it reads
// something unique to a node. It is not a node's NodeClass, nor an equivalence class of jobs.
type class struct {
	key     classKey
	members int
}

type classKey [sha256.Size]byte

func (v *View) joinClass(n *Node) {
	key := classKeyOf(n.Node)
	if v.classes[key] == nil {
		v.classes[key] = &class{key: key}
	}
	n.class = v.classes[key]
	n.class.members++
}

func (v *View) leaveClass(n *Node) {
	n.class.members--
	if n.class.members == 0 {
		delete(v.classes, n.class.key)
	}
}

// classKeyOf hashes all that a filter may read of a node if it is declared with readsClass.
func classKeyOf(node *model.Node) classKey {
	facts := []any{
		node.Datacenter, node.NodeClass, node.NodePool, withoutUnique(node.Attributes), withoutUnique(node.Meta),
		node.Taints, node.AddedTaints, node.HostVolumes, node.HostHealth().State, node.HostHealth().Refusal(),
	}
	drivers := map[string][2]bool{}
	for name, driver := range node.Drivers {
		drivers[name] = [2]bool{model.Value(driver).Detected, driverWorks(driver)}
	}
	for _, network := range node.NodeResources.NodeNetworks {
		facts = append(facts, network.Mode)
		for _, address := range network.Addresses {
			facts = append(facts, address.Alias)
		}
	}
	for _, group := range node.NodeResources.Devices {
		facts = append(facts, group.ID(), group.Attributes, node.DeviceHealth(group).State)
	}
	text, _ := json.Marshal(append(facts, drivers)) // it sorts map keys, and the node came as JSON
	return sha256.Sum256(text)
}

func withoutUnique(values map[string]string) map[string]string {
	common := make(map[string]string, len(values))
	for key, value := range values {
		if !strings.HasPrefix(key, "unique.") {
			common[key] = value
		}
	}
	return common
}

// readsUnique reports whether a target may differ between nodes of one class.
func readsUnique(target string) bool {
	return strings.Contains(target, ".unique.") || strings.Contains(target, deviceIDs)
}

// resolve returns the value of a target such as "${meta.rack}" on the node. Any
// other text is its own value.
func (n *Node) resolve(target string) (value string, set bool) {
	name, ok := variable(target)
	if !ok {
		return target, true
	}
	switch name {
	case "node.unique.id":
		return n.ID, true
	case "node.unique.name":
		return n.Name, true
	case "node.datacenter":
		return n.Datacenter, true
	case "node.class":
		return n.NodeClass, true
	case "node.pool":
		return n.NodePool, true
	}
	if key, ok := strings.CutPrefix(name, "attr."); ok {
		value, set = n.Attributes[key]
	} else if key, ok := strings.CutPrefix(name, "meta."); ok {
		value, set = n.Meta[key]
	}
	return value, set
}

func variable(target string) (name string, ok bool) {
	name, ok = strings.CutPrefix(target, "${")
	if !ok {
		return "", false
	}
	return strings.CutSuffix(name, "}")
}
