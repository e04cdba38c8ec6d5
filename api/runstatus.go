package api

// RunStatus is what the status of a Kustomization or a HelmRelease says of its runs.
type RunStatus struct {
	ChangeStatus `json:",inline"`

	// AdmittedRun is the id of the one run that may write to the cluster.
	// +optional
	AdmittedRun string `json:"admittedRun,omitempty"`

	// LastFinishedRun is the id of the newest ended run that this status accounts for.
	// +optional
	LastFinishedRun string `json:"lastFinishedRun,omitempty"`

	// ChainHead is the digest of that run's last event. It vouches for all
	// the object's events before it.
	// +optional
	ChainHead string `json:"chainHead,omitempty"`

	// LastingHead is the digest of the last event of the newest run that was not
	// quiet. Retention soon drops a quiet run, so this is the head to note.
	// +optional
	LastingHead string `json:"lastingHead,omitempty"`

	// Failure is set from a run that fails until one that succeeds.
	// +optional
	Failure *Failure `json:"failure,omitempty"`

	// Requests says who has set the annotations that approve deletions or roll back.
	// +optional
	Requests []Request `json:"requests,omitempty"`

	// Warnings are what is surprising about the last finished run, such as a
	// patch that matches nothing. They do not affect Ready.
	// +kubebuilder:validation:MaxItems=10
	// +optional
	Warnings []Warning `json:"warnings,omitempty"`

	// MoreWarnings counts those that did not fit in Warnings.
	// +optional
	MoreWarnings int `json:"moreWarnings,omitempty"`

	// Masking says which objects hold secrets.
	// +optional
	Masking *Masking `json:"masking,omitempty"`
}

// Warning is a finding of a run.
type Warning struct {
	// Code names the kind of finding, and never changes.
	Code string `json:"code"`

	// At is the file and line that it is about, or a field of this spec.
	// +optional
	At string `json:"at,omitempty"`

	// Message says what is wrong, and why.
	Message string `json:"message"`

	// Fix is the edit that mends it.
	// +optional
	Fix string `json:"fix,omitempty"`
}
