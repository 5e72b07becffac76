//! The part of the C library that MinGW links into each program, because `msvcrt.dll` predates C99 and
//! has other names for the functions of POSIX.

macro_rules! linked {
    ($($name:ident)+) => {
        /// The address of one of these functions.
        #[allow(clashing_extern_declarations, reason = "only the addresses are taken")]
        pub(super) fn linked(name: &str) -> Option<*const ()> {
            unsafe extern "C" {
                $(fn $name();)+
            }
            const ALL: &[(&str, unsafe extern "C" fn())] = &[$((stringify!($name), $name)),+];
            ALL.iter().find(|&&(known, _)| known == name).map(|&(_, function)| function as *const ())
        }
    };
}

linked! {
    access chdir chmod close creat dup dup2 fdopen fileno getcwd getpid isatty lseek mkdir open putenv read rmdir
    setmode stricmp strnicmp umask unlink write

    __acrt_iob_func __mingw_printf __mingw_fprintf __mingw_sprintf __mingw_snprintf __mingw_asprintf
    __mingw_vprintf __mingw_vfprintf __mingw_vsprintf __mingw_vsnprintf __mingw_vasprintf __mingw_vfscanf
    __mingw_vsscanf __mingw_strtod __mingw_strtof __mingw_strtold __ms_vsnprintf _Exit strtoll strtoull
    strtoimax strtoumax strtof strtold atoll llabs lldiv imaxabs strnlen strtok_r strdup strcasecmp strncasecmp
    gettimeofday fseeko64 ftello64 usleep sleep fegetround fesetround fegetenv fesetenv feclearexcept
    feraiseexcept fetestexcept feholdexcept feupdateenv __fpclassify __fpclassifyf __fpclassifyl __isnan
    __isnanf __isnanl __signbit __signbitf __signbitl fmal

    acos acosf acosl acosh acoshf acoshl asin asinf asinl asinh asinhf asinhl atan atanf atanl atan2 atan2f
    atan2l atanh atanhf atanhl cbrt cbrtf cbrtl ceil ceilf ceill copysign copysignf copysignl cos cosf cosl cosh
    coshf coshl erf erff erfl erfc erfcf erfcl exp expf expl exp2 exp2f exp2l expm1 expm1f expm1l fabs fabsf
    fabsl fdim fdimf fdiml floor floorf floorl fmax fmaxf fmaxl fmin fminf fminl fmod fmodf fmodl frexp frexpf
    frexpl hypot hypotf hypotl ilogb ilogbf ilogbl ldexp ldexpf ldexpl lgamma lgammaf lgammal llrint llrintf
    llrintl llround llroundf llroundl log logf logl log10 log10f log10l log1p log1pf log1pl log2 log2f log2l
    logb logbf logbl lrint lrintf lrintl lround lroundf lroundl modf modff modfl nan nanf nanl nearbyint
    nearbyintf nearbyintl nextafter nextafterf nextafterl pow powf powl remainder remainderf remainderl remquo
    remquof remquol rint rintf rintl round roundf roundl scalbn scalbnf scalbnl sin sinf sinl sincos sincosf
    sincosl sinh sinhf sinhl sqrt sqrtf sqrtl tan tanf tanl tanh tanhf tanhl tgamma tgammaf tgammal trunc truncf
    truncl
}
