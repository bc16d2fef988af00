package bridge

// Remote returns the upstream's name for a local topic. No topic stays no topic.
func (t *Topics) Remote(local string) string {
	if local == "" {
		return ""
	}
	var out Outgoing
	out.Topic = []byte(local)
	t.toRemote(&out, nil)
	return string(out.Topic)
}
