package meter

// maxUnpaid is the longest path that the charge at a body's head covers.
const maxUnpaid = 64

// flow finds what to charge for the body of a function or a loop, leaving out inner loops, which
// pay for themselves. Every branch but one to a loop's head goes forward, so the longest path
// bounds any run of the body. A long path is paid for in instalments along the way, and the head
// pays for the longest remainder. Charging the whole size there would be as safe, but Go compiles
// each function to one loop around a switch, and would pay for all of it at every jump.
type flow struct{ scopes []scope }

// scope is an open block, if or loop. The function itself is a loop that nothing repeats.
type scope struct {
	op byte
	// payer is the index of the innermost loop, which may be this scope.
	payer int

	// For a block or an if: the longest unpaid paths, in the payer, to its start and to its end.
	toStart, toEnd int64

	// For a loop: the longest unpaid path to the current instruction and to any so far,
	// and where in the output its charge is to be written.
	path, longest int64
	chargeAt      int
}

func (f *flow) payer() *scope { return &f.scopes[f.scopes[len(f.scopes)-1].payer] }

// spend adds the current instruction's cost.
func (f *flow) spend(cost int64) {
	p := f.payer()
	p.path += cost
	p.longest = max(p.longest, p.path)
}

// instalment returns what to take before the current instruction, if anything is due.
func (f *flow) instalment() (amount int64, due bool) {
	p := f.payer()
	if p.path < maxUnpaid {
		return 0, false
	}
	amount, p.path = p.path, 0
	return amount, true
}

func (f *flow) openLoop(chargeAt int) {
	f.scopes = append(f.scopes, scope{op: opLoop, payer: len(f.scopes), chargeAt: chargeAt})
}

func (f *flow) open(op byte) {
	p := f.payer()
	f.scopes = append(f.scopes, scope{op: op, payer: p.payer, toStart: p.path, toEnd: p.path})
}

// otherwise begins an else arm, and reports whether one may begin here.
func (f *flow) otherwise() bool {
	s := &f.scopes[len(f.scopes)-1]
	if s.op != opIf {
		return false
	}
	f.branch(0)
	s.op, f.payer().path = opElse, s.toStart
	return true
}

// branch notes a jump to a label. While an inner loop is open,
// the path of each outer one rests where that loop began.
func (f *flow) branch(label uint32) {
	target := &f.scopes[len(f.scopes)-1-int(label)]
	target.toEnd = max(target.toEnd, f.scopes[target.payer].path)
}

// stop notes that the next instruction is not reached from the current one.
func (f *flow) stop() { f.payer().path = 0 }

// end closes the innermost scope and returns it.
func (f *flow) end() scope {
	s := f.scopes[len(f.scopes)-1]
	f.scopes = f.scopes[:len(f.scopes)-1]
	if s.op != opLoop {
		p := f.payer()
		p.path = max(p.path, s.toEnd)
	}
	return s
}
