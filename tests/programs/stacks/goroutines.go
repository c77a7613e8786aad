// Goroutines that do known amounts of work while their stacks grow, shrink, unwind and move between
// threads. Each of the named functions calls burn, and nothing else that is costly.
//
//	goroutines mixed SCALE | goroutines blocked COUNT | goroutines deep LEVELS | goroutines nap MS
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

var scale int

//go:noinline
func burn(units int) int {
	sum := 1
	for i := 0; i < units*scale; i++ {
		sum = sum*31 + i
	}
	return sum
}

//go:noinline
func producer(out chan int) {
	for i := 0; i < 100; i++ {
		out <- burn(6)
	}
	close(out)
}

//go:noinline
func consumer(in chan int) {
	for range in {
		burn(2)
	}
}

//go:noinline
func descend(levels int) int {
	var room [64]int
	room[levels%64] = levels
	if levels == 0 {
		runtime.Gosched()
		return burn(1)
	}
	return descend(levels-1) + room[7]
}

//go:noinline
func wait(wake chan int) {
	<-wake
}

// Its stack grows, and the collector shrinks it again while it waits.
//
//go:noinline
func grower(grown, wake chan int) {
	for i := 0; i < 4; i++ {
		descend(200)
		grown <- 1
		wait(wake)
		burn(99)
	}
}

//go:noinline
func collector(grown, wake chan int) {
	for i := 0; i < 4; i++ {
		<-grown
		runtime.GC()
		runtime.GC()
		wake <- 1
	}
}

//go:noinline
func fail() {
	runtime.Gosched()
	panic("planned")
}

//go:noinline
func attempt() {
	defer func() { recover() }()
	fail()
}

//go:noinline
func survivor() {
	for i := 0; i < 20; i++ {
		attempt()
		burn(15)
	}
}

// It never yields, so only a signal can stop it.
//
//go:noinline
func hog() {
	burn(500)
}

//go:noinline
func sender(out chan int) {
	out <- 1
}

func mixed() {
	var group sync.WaitGroup
	start := func(body func()) {
		group.Add(1)
		go func() { body(); group.Done() }()
	}
	for i := 0; i < 2; i++ {
		pipe := make(chan int)
		start(func() { producer(pipe) })
		start(func() { consumer(pipe) })
	}
	grown, wake := make(chan int), make(chan int)
	start(func() { grower(grown, wake) })
	start(func() { collector(grown, wake) })
	start(survivor)
	start(hog)
	group.Wait()
}

func blocked(count int) {
	results := make(chan int)
	for i := 0; i < count; i++ {
		go sender(results)
	}
	for i := 0; i < count; i++ {
		<-results
	}
}

// Leaves for the scheduler and comes back a million times, at the bottom of a recursion.
//
//go:noinline
func yieldAt(levels int) {
	if levels > 0 {
		yieldAt(levels - 1)
		return
	}
	for i := 0; i < 1000000; i++ {
		runtime.Gosched()
	}
}

func main() {
	scale, _ = strconv.Atoi(os.Args[2])
	switch os.Args[1] {
	case "mixed":
		mixed()
	case "blocked":
		blocked(scale)
	case "deep":
		yieldAt(scale)
	case "nap":
		time.Sleep(time.Duration(scale) * time.Millisecond)
	}
}
