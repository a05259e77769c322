# The same tests and fits by R's own functions, for each table that is named. A line a result.
for (path in commandArgs(TRUE)) {
  all <- read.csv(path, stringsAsFactors = TRUE)
  say <- function(...) cat(basename(path), ..., "\n")
  options(digits = 12)
  if ("before" %in% names(all)) all$rate <- all$rate / all$before
  all$dead <- all$rate == 0
  beating <- all[!all$dead, ]
  centre <- with(beating[beating$dose == 0, ], tapply(rate, plate, median))
  beating$y <- as.vector(100 * beating$rate / centre[beating$plate])
  several <- nlevels(all$plate) > 1
  doses <- setdiff(sort(unique(all$dose)), 0)
  p <- sapply(doses, function(dose) {
    two <- beating[beating$dose %in% c(0, dose), ]
    own <- two$y[two$dose > 0]
    control <- two$y[two$dose == 0]
    if (length(own) < 3 || 2 * length(own) < length(control)) {
      spread <- max(var(own), var(control), na.rm = TRUE) / length(own) + var(control) / length(control)
      2 * pt(-abs(mean(own) - mean(control)) / sqrt(spread), length(control) - 1)
    } else if (several) {
      anova(lm(y ~ plate + factor(dose), two))[2, "Pr(>F)"]
    } else {
      t.test(own, control)$p.value
    }
  })
  say("p", p)
  say("q", p.adjust(p, "BH"))
  say("arrest", sapply(doses, function(dose) {
    two <- all[all$dose %in% c(0, dose), ]
    counts <- table(two$dose > 0, factor(two$dead, c(FALSE, TRUE)), two$plate)
    if (several) mantelhaen.test(counts, exact = TRUE, alternative = "greater")$p.value
    else fisher.test(counts[, , 1], alternative = "greater")$p.value
  }))
  level <- mean(beating$rate[beating$dose == 0])
  start <- list(top = level, share = 0.6, e = log(3), hill = 1.5)
  model <- rate ~ top * (share + (1 - share) / (1 + (dose / exp(e))^hill))
  if (several) {
    start$top <- rep(level, nlevels(all$plate))
    model <- rate ~ top[plate] * (share + (1 - share) / (1 + (dose / exp(e))^hill))
  }
  fit <- nls(model, beating, start)
  if (several) fit <- nls(model, beating, start, weights = 1 / coef(fit)[as.integer(beating$plate)]^2)
  say("ec50", exp(c(coef(fit)["e"], suppressMessages(confint(fit, "e")))))
}
