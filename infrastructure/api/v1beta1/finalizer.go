package v1beta1

const (
	// CreationFinalizer is on a new cluster or machine until it gets its kind's finalizer. It is removed on
	// deletion, even if the object is paused or another shard's.
	CreationFinalizer = Prefix + "creation"

	// FinalizerAddedAnnotation holds the time at which an object got CreationFinalizer, if that was not at its
	// creation. It is the provider's alone.
	FinalizerAddedAnnotation = Prefix + "finalizer-added"

	// WaitingForFinalizerReason says that a deletion which began before that time could still remove the object.
	WaitingForFinalizerReason = "WaitingForFinalizer"
)
