package listwatch

import (
	"cmp"
	"sync/atomic"
)

// resumePoint is how far the sink has got. The writer's lock guards it, except that
// applied can be read without.
type resumePoint struct {
	version atomic.Pointer[string]
	// proven is a version, later than the applied one, at which a freshness proof found
	// the sink to be right. It is empty once the watch has got there.
	proven string
}

// applied returns the version from which a watch brings exactly what the sink lacks.
func (p *resumePoint) applied() string {
	if version := p.version.Load(); version != nil {
		return *version
	}
	return ""
}

// rightAt returns the latest version at which the sink is known to be right.
func (p *resumePoint) rightAt() string { return cmp.Or(p.proven, p.applied()) }

// reset takes the version of a list, which may be earlier than the applied one.
func (p *resumePoint) reset(version string) {
	p.version.Store(&version)
	p.proven = ""
}

// advance takes the version of an event or a bookmark.
func (p *resumePoint) advance(version string) {
	if version == "" {
		return
	}
	p.version.Store(&version)
	if p.proven != "" && Reached(version, p.proven) {
		p.proven = ""
	}
}

// prove notes that the sink, as it is, is right at version too.
func (p *resumePoint) prove(version string) {
	if now := p.rightAt(); Reached(version, now) && version != now {
		p.proven = version
	}
}

// isTransient reports whether an event is from before the proven version. The sink
// is right without it, so it belongs to an object that came and went.
func (p *resumePoint) isTransient(version string) bool {
	return p.proven != "" && Reached(p.proven, version)
}
