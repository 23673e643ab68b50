package integration

import (
	"reflect"
	"strings"
	"testing"

	"tusker/compute/mapreduce"
	"tusker/compute/rdd"
	"tusker/compute/topology"
)

// These public types are defined in internal packages, where a change of their fields does not look like one of the API.
func TestPublicTypesShowOnlyThePromisedFields(t *testing.T) {
	for public, promised := range map[reflect.Type]string{
		reflect.TypeFor[mapreduce.Event]():   "Kind Application Master Task Attempt Node Cause MapsDone Maps ReducesDone Reduces",
		reflect.TypeFor[mapreduce.Result]():  "Application Counters DroppedCount Dropped",
		reflect.TypeFor[mapreduce.Counter](): "Group Name Value",
		reflect.TypeFor[rdd.File]():          "Path Data",
		reflect.TypeFor[rdd.App]():           "",
		reflect.TypeFor[rdd.Builder]():       "",
		reflect.TypeFor[rdd.RDD[int]]():      "",
		reflect.TypeFor[rdd.Action[int]]():   "",
		reflect.TypeFor[rdd.Format[int]]():   "",
		reflect.TypeFor[topology.Builder]():  "",
		reflect.TypeFor[topology.Task]():     "",
		reflect.TypeFor[topology.Tuple]():    "",
	} {
		var shown []string
		for _, field := range reflect.VisibleFields(public) {
			if field.IsExported() {
				shown = append(shown, field.Name)
			}
		}
		requireEqual(t, "the exported fields of "+public.String(), strings.Join(shown, " "), promised)
	}
}
