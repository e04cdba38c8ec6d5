package provenance

// HoldsSecrets reports whether the object ends with a secret anywhere but in the values of a Secret's data.
func (o *Object) HoldsSecrets() (holds bool) {
	o.fold().root.walk("", func(pointer string, f *field) {
		isSecret := o.isTainted(f) || o.isSecretPatch(pointer, f.scalar)
		isOutsideData := isSecret && !o.holdsSecret(pointer)
		holds = holds || isOutsideData
		for key := range f.fields {
			holds = holds || o.run.RedactNames(key) != key
		}
	})
	return holds
}
