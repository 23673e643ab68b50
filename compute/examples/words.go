package examples

// spaceCount is 1 for ASCII's white space. strings.Fields would split at Unicode's too.
var spaceCount = [256]uint8{' ': 1, '\t': 1, '\n': 1, '\v': 1, '\f': 1, '\r': 1}

// eachWord first notes where a stretch of the line has white space. Counting
// instead of branching spares it a misprediction for every word.
func eachWord(text string, visit func(string)) {
	const stretch = 255
	start := 0
	for base := 0; base < len(text); base += stretch {
		var spaces [stretch + 1]uint8
		var n uint8
		for i, b := range []byte(text[base:min(base+stretch, len(text))]) {
			spaces[n] = uint8(i)
			n += spaceCount[b]
		}
		for _, i := range spaces[:n] {
			end := base + int(i)
			if end > start {
				visit(text[start:end])
			}
			start = end + 1
		}
	}
	if start < len(text) {
		visit(text[start:])
	}
}
