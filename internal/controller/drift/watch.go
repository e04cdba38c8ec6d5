// Package drift notices when someone else changes or deletes an object that a
// Kustomization or a HelmRelease manages.
//
// It watches metadata only. The API server moves a field to whoever changes it,
// so a field that leaves the applier's managedFields has drifted, and one that
// Git does not set was never among them.
//
// Start at [Watcher.Watch]. An event makes an object a suspect, and [Watcher.Confirm] reads the suspects to find real drift.
package drift

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Cluster is where an owner's objects are, and as whom it acts there.
type Cluster struct {
	// Identity differs for each cluster and user. Watches are shared only within one.
	Identity string
	Config   *rest.Config
	Mapper   apimeta.RESTMapper
	// Everywhere says that the user may watch all namespaces at once.
	Everywhere bool
}

// Scope is what to watch for one owner.
type Scope struct {
	Cluster Cluster
	// Rendered are the objects that it applies, and Patched those of its live patches.
	Rendered, Patched []kustomizev1.ResourceRef
	// Since is when they were last known to be right, for those that were not watched till now.
	Since time.Time
}

// Watcher keeps the watches of all owners of one kind.
type Watcher struct {
	ctx     context.Context
	kind    Kind
	enqueue func(types.NamespacedName)

	mu      sync.Mutex
	streams map[streamKey]*stream
	owners  map[types.NamespacedName]*owner
}

// New returns a watcher that lasts as long as ctx, and calls enqueue for an
// owner whose objects may have drifted.
func New(ctx context.Context, kind Kind, enqueue func(types.NamespacedName)) *Watcher {
	return &Watcher{ctx: ctx, kind: kind, enqueue: enqueue, streams: map[streamKey]*stream{}, owners: map[types.NamespacedName]*owner{}}
}

// streamKey names one watch. The name is set for an object that has no owner labels to select it by.
type streamKey struct {
	identity        string
	resource        schema.GroupVersionResource
	namespace, name string
}

type stream struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	done     <-chan struct{}
	// subscribers has the owners of each object, by the informer's key.
	subscribers map[string]map[*owner]*watched
	// failedAt is when it last failed, and may have missed something.
	failedAt time.Time
}

// owner is one Kustomization or HelmRelease.
type owner struct {
	name    types.NamespacedName
	objects map[watchedKey]*watched
	// unknown has the rendered objects whose kind the cluster lacks, so that they cannot be watched.
	unknown map[kustomizev1.ResourceRef]*watched
	repairs repairs
	// wanted is a scope that syncWatches has yet to take up.
	wanted    *Scope
	resolving bool
}

type watchedKey struct {
	stream streamKey
	key    string
}

// watched is one object of one owner.
type watched struct {
	reference kustomizev1.ResourceRef
	id        object.ObjMetadata
	patched   bool
	stream    *stream
	key       string
	// suspicion is nil while nothing has happened to the object.
	suspicion *suspicion
	// caughtUp says that the time before the watch has been looked at.
	caughtUp bool
}

func (o *watched) name() string {
	return kubeobj.ObjectName(o.id.GroupKind.Kind, o.id.Namespace, o.id.Name)
}

// suspicion is what the watch has seen since the last run began. Our own applies raise some too.
type suspicion struct {
	manager string
	lost    *fieldpath.Set
}

// Watch replaces what is watched for an owner. It returns at once, since
// discovery can take long. Kinds that cannot be found are left for the next call.
func (w *Watcher) Watch(name types.NamespacedName, scope Scope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.owners[name]
	if o == nil {
		o = &owner{name: name, objects: map[watchedKey]*watched{}, repairs: repairs{}}
		w.owners[name] = o
	}
	o.wanted = &scope
	if !o.resolving {
		o.resolving = true
		go w.syncWatches(o)
	}
}

// syncWatches brings the watches in line with the owner's newest scope.
func (w *Watcher) syncWatches(o *owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for o.wanted != nil {
		scope := *o.wanted
		o.wanted = nil
		w.mu.Unlock()
		wanted, unknown, err := scope.resolve()
		w.mu.Lock()
		if err == nil && w.owners[o.name] == o {
			w.suspectUnknown(o, unknown)
			err = w.replace(o, scope, wanted)
		}
		if err != nil {
			klog.FromContext(w.ctx).Error(err, "cannot watch for drift", strings.ToLower(string(w.kind)), o.name)
		}
	}
	o.resolving = false
}

// replace is called with the lock held.
func (w *Watcher) replace(o *owner, scope Scope, wanted map[watchedKey]*watched) error {
	fresh := map[*stream][]*watched{}
	for key, object := range wanted {
		if o.objects[key] != nil {
			continue
		}
		if err := w.subscribe(o, key, object, scope.Cluster); err != nil {
			return err
		}
		fresh[object.stream] = append(fresh[object.stream], object)
	}
	for key := range o.objects {
		if wanted[key] == nil {
			w.unsubscribe(o, key)
		}
	}
	for s, objects := range fresh {
		go w.catchUp(o, s, objects, scope.Since)
	}
	return nil
}

// suspectUnknown suspects each object once. Its CRD may have been deleted before the watch began. The lock is held.
func (w *Watcher) suspectUnknown(o *owner, objects []*watched) {
	before := o.unknown
	o.unknown = map[kustomizev1.ResourceRef]*watched{}
	for _, object := range objects {
		o.unknown[object.reference] = cmp.Or(before[object.reference], object)
		if before[object.reference] == nil {
			w.suspect(o, object, suspicion{lost: &fieldpath.Set{}})
		}
	}
}

// Forget ends an owner's watches.
func (w *Watcher) Forget(name types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if o := w.owners[name]; o != nil {
		for key := range o.objects {
			w.unsubscribe(o, key)
		}
		delete(w.owners, name)
	}
}

func (s Scope) resolve() (wanted map[watchedKey]*watched, unknown []*watched, _ error) {
	wanted = map[watchedKey]*watched{}
	mappings := map[schema.GroupVersionKind]*apimeta.RESTMapping{}
	for i, reference := range slices.Concat(s.Rendered, s.Patched) {
		id, err := object.ParseObjMetadata(reference.ID)
		kind := id.GroupKind.WithVersion(reference.Version)
		if _, asked := mappings[kind]; !asked && err == nil {
			mappings[kind], err = s.Cluster.Mapper.RESTMapping(id.GroupKind, reference.Version)
			if err != nil && !apimeta.IsNoMatchError(err) {
				return nil, nil, err
			}
		}
		mapping := mappings[kind]
		patched := i >= len(s.Rendered)
		if mapping == nil {
			if !patched {
				unknown = append(unknown, &watched{reference: reference, id: id})
			}
			continue
		}
		if mapping.Scope.Name() != apimeta.RESTScopeNameNamespace {
			id.Namespace = ""
		}
		key := watchedKey{stream: streamKey{identity: s.Cluster.Identity, resource: mapping.Resource}, key: cache.NewObjectName(id.Namespace, id.Name).String()}
		if patched || !s.Cluster.Everywhere {
			key.stream.namespace = id.Namespace
		}
		if patched {
			key.stream.name = id.Name
		}
		wanted[key] = &watched{reference: reference, id: id, patched: patched, key: key.key}
	}
	return wanted, unknown, nil
}

func (w *Watcher) subscribe(o *owner, key watchedKey, object *watched, cluster Cluster) (err error) {
	if w.streams[key.stream] == nil {
		opened, err := w.open(key.stream, cluster)
		if err != nil {
			return err
		}
		w.streams[key.stream] = opened
	}
	object.stream = w.streams[key.stream]
	o.objects[key] = object
	if object.stream.subscribers[key.key] == nil {
		object.stream.subscribers[key.key] = map[*owner]*watched{}
	}
	object.stream.subscribers[key.key][o] = object
	return nil
}

func (w *Watcher) unsubscribe(o *owner, key watchedKey) {
	s := w.streams[key.stream]
	delete(o.objects, key)
	delete(s.subscribers[key.key], o)
	if len(s.subscribers[key.key]) == 0 {
		delete(s.subscribers, key.key)
	}
	if len(s.subscribers) == 0 {
		s.stop()
		delete(w.streams, key.stream)
	}
}

func (w *Watcher) open(key streamKey, cluster Cluster) (*stream, error) {
	s := &stream{subscribers: map[string]map[*owner]*watched{}}
	recordFailure := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		s.failedAt = time.Now()
	}
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failureReporter{next, recordFailure} })
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	s.informer = metadatainformer.NewFilteredMetadataInformer(client, key.resource, key.namespace, 0, nil, func(options *metav1.ListOptions) {
		if key.name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", key.name).String()
		} else {
			options.LabelSelector = w.kind.nameLabel()
		}
	}).Informer()
	if _, err := s.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, initial bool) {
			if !initial {
				w.handleEvent(s, nil, object)
			}
		},
		UpdateFunc: func(before, after any) { w.handleEvent(s, before, after) },
		DeleteFunc: func(object any) { w.handleEvent(s, object, nil) },
	}); err != nil {
		return nil, err
	}
	var once sync.Once // the informer goes on trying, in case the right is granted
	if err := s.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		recordFailure()
		if apierrors.IsForbidden(err) {
			once.Do(func() {
				klog.FromContext(ctx).Info("cannot watch for drift, which waits for the interval", "cause", err)
			})
		}
	}); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(w.ctx)
	s.stop = stop
	s.done = ctx.Done()
	go s.informer.RunWithContext(ctx)
	return s, nil
}
