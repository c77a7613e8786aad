/* Lets go of descriptors, so that simprof holds no pipe open that the guest has closed. */
#pragma once

/* Closes what simprof inherited, stderr aside; its own are close-on-exec. Stdin and stdout become
 * /dev/null. */
void descriptors_release_inherited(void);

void descriptors_close_all_but(int kept, int also_kept);
