/* The GUEST_VOLUME_* requests. No symlink or ".." leads out of the volume. */
#pragma once
#include "guest/worker.h"

worker_handler volume_serve_stat, volume_serve_list, volume_serve_read, volume_serve_write;
worker_handler volume_serve_mkdir, volume_serve_change, volume_serve_remove;
