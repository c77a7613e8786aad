// Go calls C, which calls Go again, from this thread and from one of its own. Each callback grows
// its stack and yields before it works.
package main

/*
#include <pthread.h>
extern void callback(void);
static void *call_back(void *unused) {
    for (int i = 0; i < 10; i++)
        callback();
    return unused;
}
static void call_back_twice(void) {
    pthread_t thread;
    call_back(0);
    pthread_create(&thread, 0, call_back, 0);
    pthread_join(thread, 0);
}
*/
import "C"

import "runtime"

//go:noinline
func burn(units int) int {
	sum := 1
	for i := 0; i < units*20000; i++ {
		sum = sum*31 + i
	}
	return sum
}

//go:noinline
func roomy(index int) int {
	var room [8192]int
	room[index] = index
	runtime.Gosched()
	return room[index/2]
}

//export callback
func callback() {
	burn(1 + roomy(1))
}

//go:noinline
func intoC() {
	C.call_back_twice()
}

//go:noinline
func afterwards() {
	burn(40)
}

func main() {
	intoC()
	afterwards()
}
