/* What the generated procedures are made of. Like all of this folder, they call only the public interface. */
#pragma once

#include "fortran/export.h"
#include "fortran/handles.h"
#include "fortran/kinds.h"
#include "fortran/language.h"
#include "fortran/message.h"
#include "fortran/proxies.h"
#include "fortran/sentinels.h"
#include "fortran/staging.h"
#include "fortran/text.h"
