//! What every native method shares: the way to Java's exceptions, and arrays of strings.

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JObjectArray, JString};
use jni::strings::JNIString;
use jni::{Env, EnvUnowned, jni_str};

use crate::guard::catch_panic;

pub type Strings<'local> = JObjectArray<'local, JString<'local>>;

/// The message of the exception to come.
pub struct Failure(String);

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Failure(message)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Failure(error.to_string())
    }
}

/// Runs the body of a native method. An error or a panic becomes a `FlumeException`.
pub fn call<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T, Failure>,
) -> T {
    let outcome = env.with_env(|env| match catch_panic(|| body(env)) {
        Ok(value) => Ok(value),
        Err(_) if env.exception_check() => Err(jni::errors::Error::JavaException),
        Err(Failure(message)) => {
            env.throw_new(jni_str!("org/apache/flume/FlumeException"), JNIString::new(message)).map(|()| T::default())
        }
    });
    // This leaves an exception that is already pending as it is.
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

pub fn read_strings(env: &mut Env, array: &Strings) -> Result<Vec<String>, Failure> {
    let read = |env: &mut Env, index| Ok(array.get_element(env, index)?.try_to_string(env)?);
    (0..array.len(env)?).map(|index| env.with_local_frame(2, |env| read(env, index))).collect()
}

pub fn new_strings<'local>(env: &mut Env<'local>, texts: &[String]) -> Result<Strings<'local>, Failure> {
    let array = JObjectArray::<JString>::new(env, texts.len(), JString::null())?;
    for (index, text) in texts.iter().enumerate() {
        let text = env.new_string(text)?;
        array.set_element(env, index, &text)?;
        env.delete_local_ref(text);
    }
    Ok(array)
}
