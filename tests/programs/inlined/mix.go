// Go inlines mix into step, and step into main.
package main

var sink uint64

func mix(x uint64) uint64 { return (x ^ x>>13) * 0x9E3779B97F4A7C15 }

func step(x uint64) uint64 { return mix(x) + 1 }

func main() {
	for i := 0; i < 10000; i++ {
		sink = step(sink)
	}
}
