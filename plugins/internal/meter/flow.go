package meter

// flow finds what to charge at the head of a function and of each loop: the longest path
// through that body, leaving out inner loops, which pay for themselves. Every branch but
// one to a loop's head goes forward, so no run of the body can cost more. The body's whole
// size would be as safe, but Go compiles each function to one loop around a switch, and
// would pay for all of it at every jump.
type flow struct{ scopes []scope }

// scope is an open block, if or loop. The function itself is a loop that nothing repeats.
type scope struct {
	op byte
	// payer is the index of the innermost loop, which may be this scope.
	payer int

	// For a block or an if: the longest paths, in the payer, to its start and to its end.
	toStart, toEnd int64

	// For a loop: the longest path to the current instruction and to any so far,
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
