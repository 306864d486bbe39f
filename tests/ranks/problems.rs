//! Small problems that between them say all that a problem file can.

use std::path::Path;

use stencilguard::stencils::{Overrides, Problem};

pub fn problem(text: &str) -> Problem {
    Problem::from_toml(text, Path::new("test.toml"), Overrides::default()).unwrap()
}

pub const HEAT: &str = r#"
shape = [32, 12]
steps = 12
boundary = "mirror"
[[field]]
name = "u"
initial = "2 + sin(i + 3*j)"
update = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
"#;

pub const SHOT: &str = include_str!("shot.toml");

/// Each field reads the new values of the one before, and has boundaries of its own.
const STAGGERED: &str = r#"
shape = [36, 18]
steps = 7
[[field]]
name = "h"
boundary = "periodic"
initial = "sin(i*j)"
update = "h - 0.4*(e[1,0] - e) + 0.01*cos(i)*sin(n)"
[[field]]
name = "g"
boundary = ["mirror", "fixed"]
update = "g + 0.4*(e[0,1] - e)"
[[field]]
name = "e"
boundary = ["fixed", "odd"]
initial = "h[1,0] + j/nj"
update = "e - 0.4*(next.h - next.h[-1,0]) + 0.4*(next.g - next.g[0,-1])"
"#;

/// Terms, and coefficients that read other coefficients across the cuts.
const CUBE: &str = r#"
shape = [10, 9, 11]
steps = 6
boundary = ["periodic", "mirror", "fixed"]
[terms]
x = "(kappa + kappa[1,0,0]) * (u[1,0,0] - u)"
y = "(kappa + kappa[0,1,0]) * (u[0,1,0] - u)"
[[field]]
name = "rock"
initial = "2 + sin(i + 2*j + 3*k)"
[[field]]
name = "kappa"
initial = "0.2 / (rock[-1,0,0] + rock[0,1,0] + rock + rock[0,0,1])"
[[field]]
name = "u"
initial = "i - j*k/nk"
update = "u + x - x[-1,0,0] + y - y[0,-1,0] + 0.1*(u[0,0,-1] + u[0,0,1] - 2*u)"
"#;

/// It reads farther to one side than to the other.
const RING: &str = r#"
shape = [67]
steps = 9
precision = "f32"
boundary = "periodic"
[[field]]
name = "u"
initial = "sin(i^2)"
update = "0.4*u + 0.3*u[-1] + 0.2*u[-3] + 0.1*u[2]"
[[receiver]]
name = "ends"
field = "u"
at = [0, 33.5, 66]
"#;

/// No cell reads another.
const DECAY: &str = r#"
shape = [4, 4]
steps = 5
[[field]]
name = "u"
initial = "i + j"
update = "0.9*u + 1"
"#;

pub const ALL: [&str; 6] = [HEAT, SHOT, STAGGERED, CUBE, RING, DECAY];
