package watchset

// Action is something for the informer to do. It is one of the types below.
type Action interface{ isAction() }

type (
	// Open makes a stream, which does not run yet.
	Open struct {
		Stream ID
		Key    Key
		// Consistent says that its first list must not be older than the store.
		Consistent bool
	}
	// Run starts a stream's loop, in place of any that it has running.
	Run struct{ Stream ID }
	// Halt ends a stream's loop, and keeps its resume point.
	Halt struct{ Stream ID }
	// Retire ends a stream for good. Its objects stay until the next cut-over.
	Retire struct{ Stream ID }
	// Obsolete comes before the Retire of a stream whose cluster-scoped resource seems to be gone. If
	// the server then lists the resource in namespaces, that stream's objects have been deleted.
	Obsolete struct{ Stream ID }

	// Desire says that these are now the desired streams.
	Desire struct{ Streams []ID }
	// CutOver makes the store show the desired streams.
	CutOver struct{}
	// Fail ends the run.
	Fail struct{ Err error }

	// Probe tries the reload's client for a stream that stays, and reports [Probed].
	Probe struct{ Stream ID }
	// CatchUp waits until a proposed stream is as far on as the halted ones that it
	// replaces, and reports [CaughtUp].
	CatchUp struct {
		Stream   ID
		Replaces []ID
	}
	// Wake says that the reload has left Syncing or CatchingUp.
	Wake struct{}
)

func (Open) isAction()     {}
func (Run) isAction()      {}
func (Halt) isAction()     {}
func (Retire) isAction()   {}
func (Obsolete) isAction() {}
func (Desire) isAction()   {}
func (CutOver) isAction()  {}
func (Fail) isAction()     {}
func (Probe) isAction()    {}
func (CatchUp) isAction()  {}
func (Wake) isAction()     {}
