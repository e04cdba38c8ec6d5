package schema_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/schema"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

var mutations = flag.Int("mutations", 600, "how many changed objects to send to the API server")

// place is a key of a map somewhere in an object.
type place struct {
	name   string
	fields map[string]any
	key    string
	// outer is the map around fields, or nil.
	outer map[string]any
}

func placesIn(name string, value any, outer map[string]any) (places []place) {
	switch value := value.(type) {
	case []any:
		for i, entry := range value {
			places = append(places, placesIn(fmt.Sprintf("%s[%d]", name, i), entry, outer)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if name != "" || (key != "apiVersion" && key != "kind") {
				places = append(places, place{name + "." + key, value, key, outer})
				places = append(places, placesIn(name+"."+key, value[key], value)...)
			}
		}
	}
	return places
}

// mutate makes one of the mistakes that people make, and says which.
func mutate(dice *rand.Rand, object *unstructured.Unstructured) string {
	places := placesIn("", object.Object, nil)
	at := places[dice.IntN(len(places))]
	value := at.fields[at.key]
	delete(at.fields, at.key)
	switch choice := dice.IntN(5); {
	case choice == 0:
		return "remove " + at.name
	case choice == 1:
		at.fields[at.key[:len(at.key)-1]] = value
		return "misspell " + at.name
	case choice == 2 && at.outer != nil:
		at.outer[at.key] = value
		return "outdent " + at.name
	}
	others := []any{"Not Valid_", "other", int64(70000), int64(-1), true, []any{value}}
	at.fields[at.key] = others[dice.IntN(len(others))]
	return fmt.Sprintf("set %s to %v", at.name, at.fields[at.key])
}

func TestTheAPIServerRefusesWhateverIsCalledInvalid(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	dryRun := func(object *unstructured.Unstructured) error {
		return plane.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("test"), client.DryRunAll)
	}
	valid := readValid(t)
	require.NoError(t, plane.Client.Create(t.Context(), valid[0].DeepCopy(), client.FieldValidation(metav1.FieldValidationStrict)))
	catalog := schema.New("").With(valid)
	valid = valid[1:]
	for _, object := range valid {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, dryRun(object)) }, time.Minute, 50*time.Millisecond, "the CRD is not served")
		problems, _ := catalog.Validate(object)
		require.Empty(t, problems, object.GetKind())
	}

	dice := rand.New(rand.NewPCG(18, 0))
	var refused, found int
	for range *mutations {
		object := valid[dice.IntN(len(valid))].DeepCopy()
		mistake := object.GetKind() + ": " + mutate(dice, object)
		if object.GetName() == "" {
			continue // no render has such an object
		}
		problems, _ := catalog.Validate(object)
		if dryRun(object) == nil {
			assert.Empty(t, describe(problems), "the server takes this: %s", mistake)
			continue
		}
		refused++
		if len(problems) > 0 {
			found++
		}
	}
	t.Logf("found %d of the server's %d refusals", found, refused)
	require.Greater(t, found, refused*3/4)
}
