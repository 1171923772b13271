/* All that the generated wrappers use. */
#pragma once

#include "wrappers/completion.h"
#include "wrappers/messages.h"
#include "wrappers/persistent.h"
#include "wrappers/spawn.h"
