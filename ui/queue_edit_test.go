package ui

import (
	"reflect"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// fillEveryKey gives each field that a file can set a value, so that a new one is tested too.
func fillEveryKey(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillEveryKey(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("hcl") != "" {
				fillEveryKey(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fillEveryKey(v.Index(0))
		fillEveryKey(v.Index(1))
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fillEveryKey(item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("nvidia/gpu"), item)
	case reflect.String:
		v.SetString("a \"b\" ${c} %{d}\n")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(1.5e21)
	default:
		v.SetInt(int64(90 * time.Minute))
	}
}

func TestAQueuesTextReadsBackAsTheSameQueue(t *testing.T) {
	full := new(model.Queue)
	fillEveryKey(reflect.ValueOf(full).Elem())
	zeros := &model.Queue{Name: "q", Weight: new(0.0), Quotas: []*model.FlavorQuota{{Flavor: "f", Resources: []*model.ResourceQuota{{Name: "cpu", BorrowingLimit: new(int64(0))}}}}}
	for _, queue := range []*model.Queue{full, zeros, {Name: "q", NamespaceSelector: &model.NamespaceSelector{}}} {
		text := queueText(queue)
		set, err := jobspec.ParseQueues(jobspec.Source{Text: []byte(text), Strict: true})
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		if got := set.Queues[0]; !jobspec.Equal(got, queue) || (got.NamespaceSelector == nil) != (queue.NamespaceSelector == nil) {
			t.Errorf("%s\nreads back as\n%s", text, queueText(got))
		}
	}
}
