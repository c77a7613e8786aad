/* A small ulimit -s is meant for the guest, and a hard one cannot be lifted. */
#pragma once

/* Calls the function on a stack of the usual size, and gives that size to later threads too. */
int own_stack_run(int (*function)(int argc, char **argv), int argc, char **argv);
