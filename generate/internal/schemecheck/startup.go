package schemecheck

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// cause says why code can run after start-up. It is empty if it cannot.
type cause string

const (
	afterStart       cause = "after goroutines have started"
	inLoop           cause = "in a long-running loop"
	inGoroutine      cause = "in a goroutine"
	inCallback       cause = "in a callback"
	throughInterface cause = "in a method that is called through an interface"
	inTest           cause = "in a test"
)

// findStarters marks the functions that end start-up.
func (c *checker) findStarters() {
	for changed := true; changed; {
		changed = false
		for _, f := range c.functions {
			if s := c.summaries[f]; !s.Starts && len(c.starts(f)) > 0 {
				s.Starts, changed = true, true
			}
		}
	}
	for _, f := range c.functions {
		c.finalStarts[f] = c.starts(f)
	}
}

// starts returns the instructions of f that end start-up.
func (c *checker) starts(f *ssa.Function) (found []ssa.Instruction) {
	if final, known := c.finalStarts[f]; known {
		return final
	}
	for at := range instructions(f) {
		switch at := at.(type) {
		case *ssa.Go:
			found = append(found, at)
		case *ssa.Call:
			if called, _ := c.resolve(&at.Call); c.isStarter(called) {
				found = append(found, at)
			}
		}
	}
	for _, u := range c.uses[f] {
		if _, called := u.at.(*ssa.Call); called && u.detached == "" && u.body != nil && c.summaries[u.body].Starts {
			found = append(found, u.at)
		}
	}
	return found
}

// isStarter judges this module's functions by what they do, and others by their
// look. Libraries start goroutines that read no scheme even to build a client.
func (c *checker) isStarter(f callee) bool {
	if s := c.summaryOf(f); f.body != nil || s.Starts && s.Module == c.module {
		return s.Starts
	}
	switch f.path() {
	case "":
		return false
	case "testing":
		return f.name() == "Run"
	case "sync", "golang.org/x/sync/errgroup":
		return f.name() == "Go" || f.name() == "TryGo"
	case "k8s.io/apimachinery/pkg/util/wait":
		return f.nameBegins("Start")
	}
	signature := f.object.Signature()
	if !f.nameBegins("Start", "Run") || !returnsAtMostAnError(signature) {
		return false
	}
	for parameter := range signature.Params().Variables() {
		if _, stops := parameter.Type().Underlying().(*types.Chan); stops || is(parameter.Type(), "context", "Context") {
			return true
		}
	}
	return false
}

// afterStartUp judges an instruction by its own function alone.
func (c *checker) afterStartUp(at ssa.Instruction) cause {
	f, block := at.Parent(), at.Block()
	if f.Parent() == nil && f.Signature.Recv() == nil && (f.Name() == "init" || strings.HasPrefix(f.Name(), "init#")) {
		return ""
	}
	_, deferred := at.(*ssa.Defer)
	for _, start := range c.starts(f) {
		if deferred || precedes(start, at) || successors(start.Block())[block] {
			return afterStart
		}
	}

	if c.inLongLoop(block) {
		return inLoop
	}
	return ""
}

// inLongLoop reports whether block is in a loop that waits for something, or never
// ends. A loop over a list of things to register is part of start-up.
//
// Generated decoders have loops of thousands of blocks, so each is judged once.
func (c *checker) inLongLoop(block *ssa.BasicBlock) bool {
	if long, known := c.longLoops[block]; known {
		return long
	}
	c.longLoops[block] = false
	behind := predecessors(block)
	if !behind[block] {
		return false
	}
	var loop []*ssa.BasicBlock
	var ends, waits bool
	for other := range successors(block) {
		if behind[other] {
			loop = append(loop, other)
			waits = waits || slices.ContainsFunc(other.Instrs, c.waits)
		} else if _, panics := other.Instrs[len(other.Instrs)-1].(*ssa.Panic); !panics {
			ends = true
		}
	}
	for _, member := range loop {
		c.longLoops[member] = waits || !ends
	}
	return c.longLoops[block]
}

func (c *checker) waits(at ssa.Instruction) bool {
	switch at := at.(type) {
	case *ssa.Select:
		return at.Blocking
	case *ssa.UnOp:
		return at.Op == token.ARROW
	case *ssa.Call:
		f, _ := c.resolve(&at.Call)
		return f.path() == "time" && f.name() == "Sleep"
	}
	return false
}

// precedes reports whether a is before b in one block.
func precedes(a, b ssa.Instruction) bool {
	all := a.Block().Instrs
	return a.Block() == b.Block() && slices.Index(all, a) < slices.Index(all, b)
}

// dominates reports whether a is on every path to b.
func dominates(a, b ssa.Instruction) bool {
	return precedes(a, b) || a.Block() != b.Block() && a.Block().Dominates(b.Block())
}

// successors returns the blocks that can run after block.
func successors(block *ssa.BasicBlock) map[*ssa.BasicBlock]bool {
	return reach(block, func(b *ssa.BasicBlock) []*ssa.BasicBlock { return b.Succs })
}

// predecessors returns the blocks that can run before block.
func predecessors(block *ssa.BasicBlock) map[*ssa.BasicBlock]bool {
	return reach(block, func(b *ssa.BasicBlock) []*ssa.BasicBlock { return b.Preds })
}

func reach(block *ssa.BasicBlock, edges func(*ssa.BasicBlock) []*ssa.BasicBlock) map[*ssa.BasicBlock]bool {
	seen := map[*ssa.BasicBlock]bool{}
	for queue := slices.Clone(edges(block)); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] {
			seen[next] = true
			queue = append(queue, edges(next)...)
		}
	}
	return seen
}

// lateness is a cause, and the place that shows it.
type lateness struct {
	cause cause
	pos   token.Pos
}

// lateUse judges a use by its own function alone. If early, the use is part of a start-up
// even when that function runs late.
func (c *checker) lateUse(u use, of family) (why lateness, early bool) {
	setsUp := of == managed && u.detached != inGoroutine && u.takesManager()
	switch {
	case u.detached != "" && !setsUp:
		return lateness{u.detached, position(u.at)}, false
	case of == managed && c.preparesManager(u.at):
		return lateness{}, true
	}
	return lateness{c.afterStartUp(u.at), position(u.at)}, false
}

// lateFunctions returns those that the code of the given ones can run after
// start-up, were it run during start-up itself.
func (c *checker) lateFunctions(within []*ssa.Function, of family) map[*ssa.Function]lateness {
	late := map[*ssa.Function]lateness{}
	// follow yields the functions that f uses, but for those that are early whenever f runs.
	follow := func(f *ssa.Function, yield func(*ssa.Function, lateness)) {
		for _, u := range c.uses[f] {
			if u.body != nil && !c.excusesUse(u, of) {
				if why, early := c.lateUse(u, of); !early {
					yield(u.body, why)
				}
			}
		}
	}
	var mark func(*ssa.Function, lateness)
	mark = func(f *ssa.Function, why lateness) {
		if why.cause == "" || late[f].cause != "" {
			return
		}
		late[f] = why
		follow(f, func(used *ssa.Function, _ lateness) { mark(used, why) })
	}
	for _, f := range within {
		if c.isTest(f) {
			mark(f, lateness{inTest, f.Pos()})
		}
		follow(f, mark)
	}
	return late
}
