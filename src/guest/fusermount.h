#pragma once

/* What the guest does when a mount's driver runs it in place of fusermount: the jail has mounted
 * already, so it only hands over GUEST_FD_FUSE. Returns the exit status. */
int fusermount_main(void);
