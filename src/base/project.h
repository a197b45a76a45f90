/* What both ends must agree on about a sandbox that holds a copy of somebody's directory. */
#pragma once

/* The name of the checkpoint that has the directory as it was copied, or last applied to. */
#define PROJECT_BASE "original"
