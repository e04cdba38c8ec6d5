package stages

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// ReadSecrets returns a redactor for all of a run's secrets: secret variables, decrypted values,
// secrets that a parent put in the spec, secret chart values, rendered Secrets, and earlier secrets
// in the names of its objects. The context must stay valid while the redactor is in use.
func ReadSecrets(ctx context.Context, payloads *Payloads) (redact.Redactor, error) {
	variables, variablesErr := VariablesSlot.Get(ctx, payloads)
	decryption, decryptionErr := DecryptionSlot.Get(ctx, payloads)
	origins, originsErr := OriginsSlot.Get(ctx, payloads)
	chartSecrets, chartErr := readChartSecrets(ctx, payloads)
	inNames, namesErr := NameSecretsSlot.Get(ctx, payloads)
	for _, err := range []error{variablesErr, decryptionErr, originsErr, chartErr, namesErr} {
		if err != nil && !errors.Is(err, ErrEmptySlot) {
			return redact.Redactor{}, err
		}
	}
	rendered := func() ([]string, error) { return renderedSecrets(ctx, payloads, variables, origins) }
	decrypted := slices.Concat(decryption.Values, origins[""].Secrets, chartSecrets)
	return redact.New(variables.Secrets()...).With(inNames).WithDecrypted(decrypted).Loading(rendered), nil
}

// editedVariable matches an expression that cuts or rewrites a value, such as ${name:0:8}. It does not
// match an expression with a default.
var editedVariable = regexp.MustCompile(`\$\{(\w+)(?:[#%/^,]|:[^-=+?])`)

// renderedSecrets returns the data of each Secret that the run has held, since a replacement can copy
// that data anywhere. It also returns the values that substitution derived from secret variables.
func renderedSecrets(ctx context.Context, payloads *Payloads, variables Variables, origins Origins) (secrets []string, err error) {
	isSecretUse := func(use []string) bool {
		return variables.Values[use[1]].Secret || origins[jsondoc.JoinPointer("/spec/postBuild/substitute", use[1])].Secret
	}
	var names strings.Builder
	isSecret := map[ObjectID]bool{}
	collect := func(step *Step, effect Effect) {
		isSecretText := step.Patch != nil && slices.Contains(origins[""].Secrets, step.Patch.Text) // a parent decrypted all of it
		if effect.Created != nil {
			secrets = append(secrets, redact.SecretData(effect.Created)...)
			isSecret[effect.Object] = effect.Created["kind"] == "Secret"
			names.WriteString(kubeobj.NameOf(&unstructured.Unstructured{Object: effect.Created}) + "\n")
		}
		for _, change := range effect.Changes {
			written, _ := change.From.(string)
			inData := strings.HasPrefix(change.Field, "/data") || strings.HasPrefix(change.Field, "/stringData")
			isSecretData := isSecret[effect.Object] && inData
			if isSecretData || isSecretText || slices.ContainsFunc(editedVariable.FindAllStringSubmatch(written, -1), isSecretUse) {
				secrets = append(secrets, redact.ScalarsOf(change.To)...)
			}
			if isSecret[effect.Object] {
				secrets = append(secrets, redact.SecretKeys(change.Field, change.To)...)
			}
		}
		for _, use := range effect.Values {
			if value, _ := jsondoc.ValueAt(effect.Created, use.Field); use.Secret {
				secrets = append(secrets, redact.ScalarsOf(value)...)
			}
		}
	}
	if err := eachEffect(ctx, payloads, collect); err != nil {
		return nil, err
	}
	// A value that also appears in an object's name, as a database user often does, is public and needs no mask.
	return slices.DeleteFunc(secrets, func(value string) bool { return strings.Contains(names.String(), value) }), nil
}

// eachEffect visits every effect in the traces of the stages that have run.
func eachEffect(ctx context.Context, payloads *Payloads, visit func(*Step, Effect)) error {
	spec, err := SpecSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, ErrEmptySlot) {
		return err
	}
	for _, stage := range All(spec.Plugins.Names()) {
		trace, err := TraceSlot(stage).Get(ctx, payloads)
		if err != nil && !errors.Is(err, ErrEmptySlot) {
			return err
		}
		for _, step := range trace.Steps {
			for _, effect := range step.Effects {
				visit(&step, effect)
			}
		}
	}
	return nil
}

// readChartSecrets returns the values that a HelmRelease's run got from Secrets.
func readChartSecrets(ctx context.Context, payloads *Payloads) (secrets []string, err error) {
	if !ValuesSlot.IsSet(payloads) && !AnswersSlot.IsSet(payloads) {
		return nil, nil
	}
	spec, specErr := SpecSlot.Get(ctx, payloads)
	texts, textsErr := ValuesSlot.Get(ctx, payloads)
	answers, answersErr := AnswersSlot.Get(ctx, payloads)
	for _, err := range []error{specErr, textsErr, answersErr} {
		if err != nil && !errors.Is(err, ErrEmptySlot) {
			return nil, err
		}
	}
	for _, text := range texts {
		if reference := spec.Release.Spec.ValuesFrom[text.Index]; text.Secret || reference.Kind == "Secret" {
			secrets = append(secrets, text.scalars(reference.TargetPath != "")...)
		}
	}
	return slices.Concat(secrets, answers.Secrets(), answers.Setting.Preserved.Scalars()), nil
}

// scalars returns the values in the text. A single value, or malformed YAML, counts as one value.
func (t ValuesText) scalars(single bool) []string {
	if !single && filetree.CheckYAML([]byte(t.Text)) == nil { // no chart is given values that are over a limit
		var values any
		if err := yaml.Unmarshal([]byte(t.Text), &values); err == nil {
			return redact.ScalarsOf(values)
		}
	}
	return []string{t.Text, strings.Trim(t.Text, "'\" \r\n")}
}
