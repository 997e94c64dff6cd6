package kueue

import (
	"cmp"
	"fmt"
	"math/big"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// DefaultMHzPerCPU is what one of Kubernetes's CPUs is worth unless [Units] says otherwise.
const DefaultMHzPerCPU = 1000

// Units converts Kubernetes's quantities to MHz, MB (of 2^20 bytes) and counts.
type Units struct {
	MHzPerCPU int64
}

// Resource translates the name of a resource: "nvidia.com/gpu" is "nvidia/gpu".
func Resource(name string) string {
	switch name {
	case "pods":
		return model.ResourceAllocations
	case "ephemeral-storage":
		return model.ResourceDisk
	}
	domain, device, ok := strings.Cut(name, "/")
	if labels := strings.Split(domain, "."); ok && len(labels) > 1 {
		vendor := labels[len(labels)-2]
		if vendor == "nvidia" {
			device = nvidiaDevice(device)
		}
		return vendor + "/" + device
	}
	return name
}

// nvidiaDevice translates the names of NVIDIA's plugin for Kubernetes to those of ours:
// "mig-1g.5gb" is "mig/1g.5gb", and the time-sliced "gpu.shared" is "gpu-share".
func nvidiaDevice(name string) string {
	kind, shared := strings.CutSuffix(name, ".shared")
	profile, isMIG := strings.CutPrefix(kind, "mig-")
	if isMIG {
		kind = "mig"
	}
	if shared {
		kind += "-share"
	}
	if isMIG {
		return kind + "/" + profile
	}
	return kind
}

// Label translates the key of a node label.
func Label(key string) string {
	if key == "kubernetes.io/hostname" {
		return model.HostLevel
	}
	return key
}

// Quota converts a quantity of a resource, named as in Kubernetes, rounding down.
func (u Units) Quota(resource, quantity string) (int64, error) {
	return u.convert(resource, quantity, false)
}

// Request converts a quantity of a resource, named as in Kubernetes, rounding up.
func (u Units) Request(resource, quantity string) (int64, error) {
	return u.convert(resource, quantity, true)
}

func (u Units) convert(resource, quantity string, roundUp bool) (int64, error) {
	amount, err := parseQuantity(quantity)
	if err != nil {
		return 0, err
	}
	switch Resource(resource) {
	case model.ResourceCPU:
		amount.Mul(amount, big.NewRat(cmp.Or(u.MHzPerCPU, DefaultMHzPerCPU), 1))
	case model.ResourceMemory, model.ResourceDisk:
		amount.Mul(amount, big.NewRat(1, 1<<20))
	default:
		if !amount.IsInt() {
			return 0, fmt.Errorf("%q is not a whole number", quantity)
		}
	}
	if amount.Sign() < 0 || amount.Cmp(big.NewRat(model.MaxQuota, 1)) > 0 {
		return 0, fmt.Errorf("%q is negative or too large", quantity)
	}
	whole := new(big.Int).Quo(amount.Num(), amount.Denom()).Int64()
	if roundUp && !amount.IsInt() {
		whole++
	}
	return whole, nil
}

var quantitySyntax = lazyregexp.New(`^([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))([eE][+-]?\d{1,2}|[KMGTPE]i|[numkMGTPE]|)$`)

var decimalSuffixes = map[string]string{"n": "e-9", "u": "e-6", "m": "e-3", "k": "e3", "M": "e6", "G": "e9", "T": "e12", "P": "e15", "E": "e18"}

func parseQuantity(text string) (*big.Rat, error) {
	match := quantitySyntax.FindStringSubmatch(text)
	if match == nil {
		return nil, fmt.Errorf("%.60q is not a quantity such as 4, 500m or 16Gi", text)
	}
	number, suffix, shift := match[1], match[2], 0
	if prefix, isBinary := strings.CutSuffix(suffix, "i"); isBinary {
		suffix, shift = "", 10*(1+strings.Index("KMGTPE", prefix))
	}
	// The exponent keeps a leading zero from meaning octal.
	amount, _ := new(big.Rat).SetString(number + cmp.Or(decimalSuffixes[suffix], suffix, "e0"))
	return amount.Mul(amount, big.NewRat(1<<shift, 1)), nil
}
